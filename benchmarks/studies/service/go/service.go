package main

import "time"

const accountQueue = 64 // requests; so many that a busy account hardly ever holds up the others

// A goroutine for each account, a channel as the semaphore for calls, and a goroutine for the log.
func startService() (accept func(*request)) {
	callSlots := make(chan struct{}, mostCalls)
	toCommit := make(chan *request, mostOpen)
	queues := make([]chan *request, accounts)
	for i := range queues {
		queues[i] = make(chan *request, accountQueue)
		go func(queue <-chan *request) {
			for r := range queue {
				r.work()
				callSlots <- struct{}{}
				r.beginCall()
				time.Sleep(callTime)
				r.endCall()
				<-callSlots
				toCommit <- r
			}
		}(queues[i])
	}
	go func() {
		batch := make([]*request, 0, mostCommit)
		for first := range toCommit {
			batch = append(batch[:0], first)
			for len(batch) < mostCommit && len(toCommit) > 0 {
				batch = append(batch, <-toCommit)
			}
			commit(batch)
		}
	}()
	return func(r *request) { queues[r.account] <- r }
}
