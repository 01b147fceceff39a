-- For wrk: posts the file named after "--".
function init(args)
    wrk.method = "POST"
    wrk.body = assert(io.open(args[1], "rb")):read("*a")
end
