package main

import (
	"math"
	"runtime"
	"sort"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"
)

const (
	spinNs        = 100000
	warmUpPercent = 5
	processClock  = 2 // CLOCK_PROCESS_CPUTIME_ID
	threadClock   = 3 // CLOCK_THREAD_CPUTIME_ID
)

// Sends up to run.jobs jobs and returns how many.
type pacer func(send func(number, timeNs int64)) int64

func paceBackToBack(send func(number, timeNs int64)) int64 {
	end := now() + run.durationNs
	for count := int64(1); ; count++ {
		sent := now()
		send(count, sent)
		for startTimes[count].Load() == 0 {
			if waited := now() - sent; waited > run.patienceNs {
				return count
			} else if waited > spinNs {
				runtime.Gosched()
			}
		}
		if count == run.jobs || sent >= end {
			return count
		}
	}
}

func paceIdle(send func(number, timeNs int64)) int64 {
	for number := int64(1); number <= run.jobs; number++ {
		time.Sleep(time.Duration(run.intervalNs))
		send(number, now())
	}
	return run.jobs
}

var pacingNs int64

func paceOpenLoop(send func(number, timeNs int64)) int64 {
	runtime.LockOSThread() // so that the thread's processor time is this goroutine's
	defer runtime.UnlockOSThread()
	pacingNs = -cpuNs(threadClock)
	due := now()
	end := due + run.durationNs
	for count := int64(1); ; count++ {
		uniform := float64(mix(uint64(count))>>11+1) / (1 << 53)
		due += int64(-math.Log(uniform) * float64(run.intervalNs))
		began := now()
		for began < due {
			began = now()
		}
		send(count, due)
		ended := now()
		pacingNs -= ended - began
		if count == run.jobs || ended >= end {
			pacingNs += cpuNs(threadClock)
			return count
		}
	}
}

func cpuNs(clock uintptr) int64 {
	var used syscall.Timespec
	if _, _, err := syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, clock, uintptr(unsafe.Pointer(&used)), 0); err != 0 {
		must(err)
	}
	return used.Nano()
}

func measureLatency(pace pacer) figures {
	sent := make([]int64, run.jobs+1)
	startTimes = make([]atomic.Int64, run.jobs+1)
	for i := range sent { // takes the page faults now
		sent[i] = -1
		startTimes[i].Store(0)
	}
	runtime.GC() // so that these arrays do not start a collection during the run
	p := startPool()

	cpu := -cpuNs(processClock)
	count := pace(func(number, timeNs int64) {
		p.submit(jobArg(0, number))
		sent[number] = timeNs
	})
	p.stop()
	cpu += cpuNs(processClock)
	if pacingNs > 0 {
		cpu -= pacingNs
	}
	p.verify(count)

	var waits []int64
	for number := 1 + count*warmUpPercent/100; number <= count; number++ {
		waits = append(waits, startTimes[number].Load()-sent[number])
	}
	sort.Slice(waits, func(i, j int) bool { return waits[i] < waits[j] })
	kept := len(waits)
	return figures{"jobs": count, "p50_ns": waits[kept/2], "p99_ns": waits[kept*99/100],
		"p999_ns": waits[kept*999/1000], "cpu_ns_per_job": cpu / count}
}
