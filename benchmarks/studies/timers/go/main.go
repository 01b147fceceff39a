// The periodic jobs and timeouts of ../ringpool.c, which explains them, with time.AfterFunc.
package main

import (
	"fmt"
	"log"
	"runtime"
	"sort"
	"sync"
	"syscall"
	"time"
	"unsafe"
)

const (
	timers       = 10000
	beats        = 10
	period       = 100 * time.Millisecond
	warmFor      = 50 * time.Millisecond
	timeoutsFor  = 250 * time.Millisecond
	processClock = 2 // CLOCK_PROCESS_CPUTIME_ID
	threadClock  = 3 // CLOCK_THREAD_CPUTIME_ID
)

var origin = time.Now()

func used(clock uintptr) time.Duration {
	var value syscall.Timespec
	if _, _, err := syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, clock, uintptr(unsafe.Pointer(&value)), 0); err != 0 {
		log.Fatal(err)
	}
	return time.Duration(value.Nano())
}

func reportMicroseconds(title, metric string, total time.Duration, count int) {
	fmt.Printf("%s\t%s\t%.6g\tµs\n", title, metric, total.Seconds()*1e6/float64(count))
}

func startPeriodic(due time.Duration, lateness []time.Duration, done *sync.WaitGroup) {
	var timer *time.Timer
	timer = time.AfterFunc(time.Hour, func() {
		now := time.Since(origin)
		lateness[0] = now - due
		due += ((now-due)/period + 1) * period
		if lateness = lateness[1:]; len(lateness) == 0 {
			done.Done()
		} else {
			timer.Reset(due - now)
		}
	})
	timer.Reset(due - time.Since(origin))
}

func measurePeriodic(title string) {
	var done sync.WaitGroup
	done.Add(timers)
	lateness := make([]time.Duration, timers*beats)
	first := time.Since(origin) + period/2
	for i := 0; i < timers; i++ {
		startPeriodic(first+period*time.Duration(i)/timers, lateness[i*beats:(i+1)*beats], &done)
	}
	time.Sleep(first - time.Since(origin))
	start, cpu := time.Now(), used(processClock)
	done.Wait()
	share := (used(processClock) - cpu).Seconds() / time.Since(start).Seconds()
	sort.Slice(lateness, func(i, j int) bool { return lateness[i] < lateness[j] })
	reportMicroseconds(title, "lateness p50", lateness[len(lateness)/2], 1)
	reportMicroseconds(title, "lateness p99", lateness[len(lateness)*99/100], 1)
	fmt.Printf("%s\tCPU\t%.6g\t%%\n", title, 100*share)
}

func paceTimeouts(count int, interval time.Duration) (inCalls time.Duration) {
	first := time.Since(origin)
	for i := 1; i <= count; i++ {
		began := time.Since(origin)
		for began < first+time.Duration(i)*interval {
			began = time.Since(origin)
		}
		if !time.AfterFunc(10*time.Second, func() {}).Stop() {
			log.Fatal("a timeout fired")
		}
		inCalls += time.Since(origin) - began
	}
	return inCalls
}

func measureTimeouts(rate string, interval time.Duration) {
	title := "arm and cancel a delayed job, " + rate + " times a second"
	runtime.LockOSThread() // so that the thread's processor time is this goroutine's
	defer runtime.UnlockOSThread()
	count := int(timeoutsFor / interval)
	paceTimeouts(int(warmFor/interval), interval)
	elsewhere := used(threadClock) - used(processClock)
	inCalls := paceTimeouts(count, interval)
	elsewhere += used(processClock) - used(threadClock)
	reportMicroseconds(title, "time", inCalls, count)
	reportMicroseconds(title, "CPU", inCalls+elsewhere, count)
}

func main() {
	measurePeriodic("10,000 periodic jobs at 100 ms")
	runtime.GC() // so that those timers are not collected during the next cases
	measureTimeouts("1,000", time.Millisecond)
	measureTimeouts("10,000", 100*time.Microsecond)
	measureTimeouts("100,000", 10*time.Microsecond)
}
