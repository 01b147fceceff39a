// The cases of ../blocked.c, which explains them, on goroutines that range over one buffered channel.
package main

import (
	"fmt"
	"log"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	workers            = 2
	capacity           = 64
	leastWindow        = 150 * time.Millisecond
	windowPerSubmitter = 700 * time.Microsecond
)

func cpuTime() time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		log.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// Starts that many goroutines, and returns a function that waits for them.
func startTeam(count int, run func(index int)) func() {
	var team sync.WaitGroup
	team.Add(count)
	for i := 0; i < count; i++ {
		go func(index int) {
			defer team.Done()
			run(index)
		}(i)
	}
	return team.Wait
}

func measure(title string, submitters int) {
	var submitted, ran atomic.Int64
	var stopAt time.Time
	jobs, ready := make(chan func(), capacity), make(chan struct{})
	job := func() {
		time.Sleep(time.Millisecond)
		ran.Add(1)
	}
	joinWorkers := startTeam(workers, func(int) {
		for run := range jobs {
			run()
		}
	})
	longestWaits := make([]time.Duration, submitters)
	joinSubmitters := startTeam(submitters, func(index int) {
		<-ready
		for begin := time.Now(); begin.Before(stopAt); begin = time.Now() {
			jobs <- job
			longestWaits[index] = longest(longestWaits[index], time.Since(begin))
			submitted.Add(1)
		}
	})

	start, cpuAtStart := time.Now(), cpuTime()
	stopAt = start.Add(longest(leastWindow, time.Duration(submitters)*windowPerSubmitter))
	close(ready)
	joinSubmitters()
	close(jobs)
	joinWorkers()
	took, cpu := time.Since(start).Seconds(), (cpuTime() - cpuAtStart).Seconds()

	if ran.Load() != submitted.Load() {
		log.Fatalf("%s: %d jobs were submitted and %d ran", title, submitted.Load(), ran.Load())
	}
	fmt.Printf("%s\tthroughput\t%.6g\tjobs/s\n", title, float64(ran.Load())/took)
	fmt.Printf("%s\tCPU\t%.6g\t%%\n", title, 100*cpu/took)
	fmt.Printf("%s\tlongest wait\t%.6g\tms\n", title, longest(longestWaits...).Seconds()*1e3)
}

func longest(times ...time.Duration) (most time.Duration) {
	for _, each := range times {
		if each > most {
			most = each
		}
	}
	return most
}

func main() {
	measure("1 blocked submitter", 1)
	measure("256 blocked submitters", 256)
	measure("1000 blocked submitters", 1000)
}
