package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const settle = 3 * time.Millisecond

type figures map[string]any

var (
	origin = time.Now()
	run    struct {
		submitters, workers, capacity      int64
		steps, blocks, jobs                int64
		durationNs, intervalNs, patienceNs int64
	}
	timeUp struct {
		_      [128]byte
		raised atomic.Bool
		_      [128]byte
	}
)

func now() int64 {
	return int64(time.Since(origin))
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func startPool() *pool {
	p := newPool(run.workers, run.capacity)
	time.Sleep(settle)
	return p
}

func measureThroughput() figures {
	p := startPool()
	rate, counts := measureRate(p.submit, p.stop)
	p.verify(counts...)
	return rate
}

// Also returns how many jobs each submitter sent. `stop` returns once every job has run.
func measureRate(submit func(arg uint64), stop func()) (figures, []int64) {
	quota := (run.jobs + run.submitters - 1) / run.submitters
	counts := make([]int64, run.submitters)
	startLine := make(chan struct{})
	var submitters sync.WaitGroup
	for i := range counts {
		submitters.Add(1)
		go func(submitter int64) {
			defer submitters.Done()
			<-startLine
			count := int64(0)
			for count == 0 || count < quota && !timeUp.raised.Load() {
				count++
				submit(jobArg(submitter, count))
			}
			counts[submitter] = count
		}(int64(i))
	}
	time.AfterFunc(time.Duration(run.durationNs), func() { timeUp.raised.Store(true) })
	start := now()
	close(startLine)
	submitters.Wait()
	stop()
	elapsed := now() - start

	total := int64(0)
	for _, count := range counts {
		total += count
	}
	return figures{"jobs": total, "jobs_per_second": float64(total) * 1e9 / float64(elapsed)}, counts
}

func anonymousBytes() int64 {
	text, err := os.ReadFile("/proc/self/smaps_rollup")
	must(err)
	_, rest, _ := strings.Cut(string(text), "Anonymous:")
	var kib int64
	_, err = fmt.Sscan(rest, &kib)
	must(err)
	return kib * 1024
}

// A channel's memory does not depend on its backlog, so the jobs need no pacing.
func measureMemory() figures {
	anonymousBytes()
	before := anonymousBytes()
	p := startPool()
	for number := int64(1); number <= run.jobs; number++ {
		p.submit(jobArg(0, number))
	}
	time.Sleep(settle)
	after := anonymousBytes()
	p.stop()
	p.verify(run.jobs)
	return figures{"jobs": run.jobs, "bytes": after - before}
}

func main() {
	log.SetFlags(0)
	workload := flag.String("workload", "throughput", "what to measure")
	flag.Int64Var(&run.submitters, "submitters", 1, "submitting goroutines")
	flag.Int64Var(&run.workers, "workers", 1, "working goroutines")
	flag.Int64Var(&run.capacity, "capacity", 1024, "size of the channel")
	flag.Int64Var(&run.steps, "steps", 0, "steps of arithmetic per job")
	flag.Int64Var(&run.blocks, "blocks", 0, "4 KiB checksums per job")
	flag.Int64Var(&run.jobs, "jobs", 100000, "most jobs to submit")
	flag.Int64Var(&run.durationNs, "duration-ns", 1e9, "longest time to submit for")
	flag.Int64Var(&run.intervalNs, "interval-ns", 1e6, "mean time between paced jobs")
	flag.Int64Var(&run.patienceNs, "patience-ns", 10e9, "wait before a job counts as lost")
	flag.Parse()

	measure, known := map[string]func() figures{
		"job":          measureJob,
		"throughput":   measureThroughput,
		"mixed":        measureMixed,
		"memory":       measureMemory,
		"back-to-back": func() figures { return measureLatency(paceBackToBack) },
		"idle":         func() figures { return measureLatency(paceIdle) },
		"open-loop":    func() figures { return measureLatency(paceOpenLoop) },
	}[*workload]
	if !known {
		log.Fatal("unknown workload: ", *workload)
	}
	if run.blocks != 0 {
		fillBlocks()
	}
	must(json.NewEncoder(os.Stdout).Encode(measure()))
}
