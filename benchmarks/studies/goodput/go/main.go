// The fixed bound of ../ringpool.c, which explains it, on goroutines that range over one buffered channel.
package main

import (
	"fmt"
	"log"
	"math"
	"sort"
	"sync"
	"syscall"
	"time"
)

const (
	workers     = 4
	jobTime     = 10 * time.Millisecond
	budget      = 100 * time.Millisecond
	startWithin = 80 * time.Millisecond
	warmUp      = 240 * time.Millisecond
	window      = 400 * time.Millisecond
	fixedBound  = workers * startWithin / jobTime
)

var epoch = time.Now()

func now() time.Duration {
	return time.Since(epoch)
}

// time.Sleep can be a millisecond late, which would make Go's jobs longer than the others'.
func sleepUntil(when time.Duration) {
	for left := when - now(); left > 0; left = when - now() {
		span := syscall.NsecToTimespec(int64(left))
		if err := syscall.Nanosleep(&span, nil); err != nil && err != syscall.EINTR {
			log.Fatal(err)
		}
	}
}

// The same as in the harness, so that every contender meets the same arrivals.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

func measure(load float64) {
	due := now()
	from := due + warmUp
	isMeasured := func(when time.Duration) bool { return when >= from && when < from+window }

	var team sync.WaitGroup
	var results sync.Mutex
	var waits []time.Duration
	inTime := 0
	requests := make(chan time.Duration, fixedBound)
	team.Add(workers)
	for i := 0; i < workers; i++ {
		go func() {
			defer team.Done()
			for arrived := range requests {
				started := now()
				if started-arrived >= startWithin || started >= from+window {
					continue
				}
				sleepUntil(started + jobTime)
				if ended := now(); isMeasured(ended) {
					results.Lock()
					waits = append(waits, started-arrived)
					if ended-arrived <= budget {
						inTime++
					}
					results.Unlock()
				}
			}
		}()
	}

	var idealFreeAt [workers]time.Duration
	mostPossible := 0
	for number := uint64(1); due < from+window; number++ {
		sleepUntil(due)
		select {
		case requests <- due:
		default:
		}
		freeAt := &idealFreeAt[number%workers]
		if *freeAt < due {
			*freeAt = due
		}
		if *freeAt += jobTime; isMeasured(*freeAt) {
			mostPossible++
		}
		due -= time.Duration(math.Log(float64(mix(number)>>11|1)/0x1p53) * float64(jobTime) / workers / load)
	}
	close(requests)
	team.Wait()

	title := fmt.Sprintf("%g times the load", load)
	if len(waits) == 0 {
		log.Fatalf("%s: no request was answered", title)
	}
	fmt.Printf("%s\tgoodput\t%.6g\t%%\n", title, 100*float64(inTime)/float64(mostPossible))
	sort.Slice(waits, func(a, b int) bool { return waits[a] < waits[b] })
	for _, percent := range []int{50, 99} {
		wait := waits[(len(waits)*percent+99)/100-1]
		fmt.Printf("%s\twait p%d\t%.6g\tµs\n", title, percent, wait.Seconds()*1e6)
	}
}

func main() {
	for _, load := range []float64{0.5, 0.9, 1.2, 2, 5, 10} {
		measure(load)
	}
}
