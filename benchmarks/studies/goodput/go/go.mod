module goodput

go 1.19
