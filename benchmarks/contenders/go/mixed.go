package main

import (
	"fmt"
	"log"
	"sync"
	"time"
)

const (
	functionCount = 4
	groupCount    = 64
)

type request struct {
	arg, random, question, answer uint64
}

// A struct goes through the channel by value. A closure would be allocated, which is slower.
type mixedTask struct {
	fn, done func(*tally, *request)
	group    *sync.WaitGroup
	request  request
}

var functions = [functionCount]func(*tally, *request){
	func(own *tally, r *request) { serve(own, r, 0) },
	func(own *tally, r *request) { serve(own, r, 1) },
	func(own *tally, r *request) { serve(own, r, 2) },
	func(own *tally, r *request) { serve(own, r, 3) },
}

func functionOf(random uint64) uint64 {
	return random % functionCount
}

func groupOf(random uint64) uint64 {
	return random / functionCount % groupCount
}

func serve(own *tally, r *request, function uint64) {
	r.answer = r.question + function
	job(own, r.arg)
}

func done(own *tally, r *request) {
	if r.answer != ^r.random+functionOf(r.random) {
		log.Fatal("a callback got a request that was damaged, or that its own function had not answered")
	}
	own.doneSums[groupOf(r.random)] += r.random
}

// Goroutines on one buffered channel, with a WaitGroup for each group.
type mixedPool struct {
	crew
	tasks  chan mixedTask
	groups [groupCount]struct {
		_ [128]byte // keeps each on cache lines of its own
		sync.WaitGroup
	}
	sumsAfterWait [groupCount]uint64
}

func newMixedPool(workers, capacity int64) *mixedPool {
	p := &mixedPool{tasks: make(chan mixedTask, capacity)}
	p.start(workers, func(own *tally) {
		var padded struct { // the task's address escapes, so it is allocated: once, and clear of other workers'
			_ [128]byte
			mixedTask
		}
		t := &padded.mixedTask
		for *t = range p.tasks {
			t.fn(own, &t.request)
			t.done(own, &t.request)
			t.group.Done()
		}
	})
	return p
}

func (p *mixedPool) submit(arg uint64) {
	random := mix(arg)
	group := &p.groups[groupOf(random)].WaitGroup
	group.Add(1)
	p.tasks <- mixedTask{functions[functionOf(random)], done, group, request{arg, random, ^random, 0}}
}

// Returns once every job has run.
func (p *mixedPool) stop() {
	for group := range p.groups {
		p.groups[group].Wait()
		for i := range p.tallies {
			p.sumsAfterWait[group] += p.tallies[i].doneSums[group]
		}
	}
	close(p.tasks)
	p.workers.Wait()
}

// Says what is wrong unless each group's sum is that of its jobs among 1 to counts[s] of each submitter s.
func groupFault(sums [groupCount]uint64, counts []int64) string {
	for submitter, count := range counts {
		for number := int64(1); number <= count; number++ {
			random := mix(jobArg(int64(submitter), number))
			sums[groupOf(random)] -= random
		}
	}
	for group, difference := range sums {
		if difference != 0 {
			return fmt.Sprint("callbacks were lost, repeated or late in group ", group)
		}
	}
	return ""
}

func measureMixed() figures {
	p := newMixedPool(run.workers, run.capacity)
	time.Sleep(settle)
	rate, counts := measureRate(p.submit, p.stop)
	p.verify(counts...)
	if message := groupFault(p.sumsAfterWait, counts); message != "" {
		log.Fatal(message)
	}
	return rate
}
