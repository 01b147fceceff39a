// The clients, checks and figures of ../load.c, which explains them.
package main

import (
	"encoding/binary"
	"fmt"
	"log"
	"os"
	"sort"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"
)

const (
	accounts     = 2000
	callTime     = time.Millisecond
	mostCalls    = 400
	mostCommit   = 4096
	mostOpen     = 16384
	workTime     = 2 * time.Microsecond
	tickTime     = 250 * time.Microsecond
	warmTime     = 150 * time.Millisecond
	measureTime  = 600 * time.Millisecond
	patience     = 10 * time.Second
	mostRequests = 400000
	recordBytes  = 64
)

type request struct {
	account, sequence      uint32
	due, calledAt, latency time.Duration
}

var (
	epoch             = time.Now()
	requests          [mostRequests]request
	sentFor, endedFor [accounts]uint32
	calls, committed  atomic.Int64
	logFile           *os.File
	records           [mostCommit * recordBytes]byte
)

func now() time.Duration { return time.Since(epoch) }

func require(condition bool, what string) {
	if !condition {
		log.Fatalf("failed the check that %s", what)
	}
}

func (r *request) work() {
	require(endedFor[r.account] == r.sequence, "an account's requests run one by one, in order")
	for end := now() + workTime; now() < end; {
	}
}

func (r *request) beginCall() {
	require(calls.Add(1) <= mostCalls, "the calls in flight are limited")
	r.calledAt = now()
}

func (r *request) endCall() {
	require(now()-r.calledAt >= callTime, "a call takes its time")
	calls.Add(-1)
	endedFor[r.account]++
}

func commit(batch []*request) {
	for i, r := range batch {
		binary.LittleEndian.PutUint32(records[i*recordBytes:], r.account)
		binary.LittleEndian.PutUint32(records[i*recordBytes+4:], r.sequence)
	}
	_, err := logFile.Write(records[:len(batch)*recordBytes])
	require(err == nil && syscall.Fdatasync(int(logFile.Fd())) == nil, "the log can be written")
	end := now()
	for _, r := range batch {
		r.latency = end - r.due
	}
	committed.Add(int64(len(batch)))
}

func checkLog() {
	info, err := logFile.Stat()
	require(err == nil, "the log has a size")
	data := make([]byte, info.Size())
	_, err = logFile.ReadAt(data, 0)
	require(err == nil, "the log can be read")
	var found [accounts]uint32
	for ; len(data) > 0; data = data[recordBytes:] {
		account, sequence := binary.LittleEndian.Uint32(data), binary.LittleEndian.Uint32(data[4:])
		require(account < accounts && sequence == found[account], "the log is in order")
		found[account]++
	}
	require(found == sentFor, "the log holds each record once")
}

func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// The descriptor does not block, so the runtime polls it as it would a socket.
func startTicker() (ticker *os.File, firstTick time.Duration) {
	const clockMonotonic = 1
	fd, _, _ := syscall.Syscall(syscall.SYS_TIMERFD_CREATE, clockMonotonic, syscall.O_NONBLOCK, 0)
	tick := syscall.NsecToTimespec(int64(tickTime))
	times := [2]syscall.Timespec{tick, tick}
	firstTick = now() + tickTime
	_, _, errno := syscall.Syscall6(syscall.SYS_TIMERFD_SETTIME, fd, 0, uintptr(unsafe.Pointer(&times)), 0, 0, 0)
	require(errno == 0, "a timer can be set")
	return os.NewFile(fd, "ticker"), firstTick
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	require(syscall.Getrusage(syscall.RUSAGE_SELF, &usage) == nil, "the processor time can be read")
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func reportPaced(measured []request, cpuForEach time.Duration) {
	const title = "at half of the slowest's best"
	sort.Slice(measured, func(a, b int) bool { return measured[a].latency < measured[b].latency })
	for _, percent := range []int{50, 99} {
		latency := measured[(len(measured)*percent+99)/100-1].latency
		fmt.Printf("%s\tlatency p%d\t%.6g\tµs\n", title, percent, latency.Seconds()*1e6)
	}
	fmt.Printf("%s\tCPU for each request\t%.6g\tµs\n", title, cpuForEach.Seconds()*1e6)
}

func main() {
	isPaced, perTick := len(os.Args) > 1, float64(mostOpen)
	if isPaced {
		rate, _ := strconv.ParseFloat(os.Args[1], 64)
		perTick = rate * 1e3 * tickTime.Seconds()
	}
	if len(os.Args) > 2 || !(perTick >= 0.01) {
		log.Fatal("give no argument, or thousands of requests a second")
	}
	for i := range requests {
		requests[i].due = -1
	}
	var err error
	logFile, err = os.CreateTemp(".", "study-log-")
	require(err == nil && os.Remove(logFile.Name()) == nil, "a log can be made in the current folder")
	accept := startService()
	ticker, firstTick := startTicker()

	var ticks, sent, passed int64
	sendUntil := func(end time.Duration) {
		for time.Duration(ticks)*tickTime < end {
			_, err := ticker.Read((*[8]byte)(unsafe.Pointer(&passed))[:])
			require(err == nil, "the timer can be read")
			ticks += passed
			for most := committed.Load() + mostOpen; sent < most && sent < mostRequests; sent++ {
				tick, account := int64(float64(sent)/perTick), uint32(mix(uint64(sent))%accounts)
				if tick >= ticks {
					break
				}
				requests[sent] = request{account, sentFor[account], firstTick + time.Duration(tick)*tickTime, 0, 0}
				sentFor[account]++
				accept(&requests[sent])
			}
		}
	}
	sendUntil(warmTime)
	first, before, start, cpuAtStart := sent, committed.Load(), now(), cpuTime()
	sendUntil(warmTime + measureTime)
	took, cpu, served := now()-start, cpuTime()-cpuAtStart, committed.Load()-before

	for giveUp := now() + patience; committed.Load() < sent; time.Sleep(tickTime) {
		require(now() < giveUp, "every request is committed")
	}
	checkLog()
	require(served > 0 && sent > first, "some requests are served in time")
	if isPaced {
		reportPaced(requests[first:sent], cpu/time.Duration(served))
	} else {
		fmt.Printf("as fast as it goes\tthroughput\t%.6g\tk requests/s\n", float64(served)/took.Seconds()/1e3)
	}
}
