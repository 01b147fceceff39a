// A Go channel pool. Calling C from Go costs more than a job does, so this program has its own copy of the
// harness. It takes the same flags and prints the same figures as ../../harness, which explains them.
package main

import "sync"

type task struct {
	fn  func(*tally, uint64)
	arg uint64
}

// A pool's workers, each with its tally.
type crew struct {
	workers sync.WaitGroup
	tallies []tally
}

func (c *crew) start(workers int64, work func(own *tally)) {
	c.tallies = make([]tally, workers)
	for i := range c.tallies {
		c.workers.Add(1)
		go func(own *tally) {
			defer c.workers.Done()
			work(own)
		}(&c.tallies[i])
	}
}

// Goroutines that range over one buffered channel.
type pool struct {
	crew
	tasks chan task
}

func newPool(workers, capacity int64) *pool {
	p := &pool{tasks: make(chan task, capacity)}
	p.start(workers, func(own *tally) {
		for t := range p.tasks {
			t.fn(own, t.arg)
		}
	})
	return p
}

func (p *pool) submit(arg uint64) {
	p.tasks <- task{job, arg}
}

// Returns once every job has run.
func (p *pool) stop() {
	close(p.tasks)
	p.workers.Wait()
}
