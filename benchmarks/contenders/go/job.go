package main

import (
	"hash/crc32"
	"log"
	"math"
	"sync/atomic"
)

const (
	blockBytes    = 4096
	maxBlocks     = 64
	timedBatch    = 128
	jobNumberBits = 40
)

type tally struct {
	_          [128]byte // keeps each worker's words on cache lines of their own
	count      int64
	sum, state uint64
	doneSums   [groupCount]uint64 // of mixed jobs
}

var (
	blocks     [maxBlocks][blockBytes]byte
	startTimes []atomic.Int64
)

func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

func jobArg(submitter, number int64) uint64 {
	return uint64(submitter<<jobNumberBits | number)
}

func spin(x uint64, steps int64) uint64 {
	y := uint64(0x9e3779b97f4a7c15)
	x |= 1
	for i := int64(0); i < steps; i++ {
		y *= x
		x *= y
	}
	return x
}

// A byte at a time, as in C. The library's own function would use other instructions.
func checksum(crc uint32, block *[blockBytes]byte) uint32 {
	table := crc32.IEEETable
	crc = ^crc
	for _, b := range block {
		crc = table[byte(crc)^b] ^ crc>>8
	}
	return ^crc
}

func fillBlocks() {
	for i := 0; i < maxBlocks*blockBytes; i++ {
		blocks[i/blockBytes][i%blockBytes] = byte(mix(uint64(i)))
	}
}

//go:noinline
func job(own *tally, id uint64) {
	if startTimes != nil {
		startTimes[id].Store(now())
	}
	if run.steps != 0 {
		own.state = spin(own.state+id, run.steps)
	}
	for i := int64(0); i < run.blocks; i++ {
		own.state = uint64(checksum(uint32(own.state), &blocks[(id+uint64(i))%maxBlocks]))
	}
	own.sum += mix(id)
	own.count++
}

// Says what is wrong unless exactly jobs 1 to counts[s] of each submitter s ran, once each.
func fault(tallies []tally, counts []int64) string {
	var surplus int64
	var difference uint64
	for submitter, count := range counts {
		surplus -= count
		for number := int64(1); number <= count; number++ {
			difference += mix(jobArg(int64(submitter), number))
		}
	}
	for i := range tallies {
		surplus += tallies[i].count
		difference -= tallies[i].sum
	}
	switch {
	case surplus < 0:
		return "jobs were lost"
	case surplus > 0:
		return "jobs were repeated"
	case difference != 0:
		return "jobs were lost and others repeated"
	}
	return ""
}

func (c *crew) verify(counts ...int64) {
	if message := fault(c.tallies, counts); message != "" {
		log.Fatal(message)
	}
}

func measureJob() figures {
	var own tally
	var digest uint32
	best := int64(math.MaxInt64)
	for end := now() + run.durationNs; own.count == 0 || now() < end; {
		start := now()
		for number := int64(1); number <= timedBatch; number++ {
			job(&own, jobArg(0, number))
		}
		if took := now() - start; took < best {
			best = took
		}
		if own.count == timedBatch {
			digest = uint32(own.state ^ own.sum)
		}
	}
	return figures{"job_ns": float64(best) / timedBatch, "digest": digest}
}
