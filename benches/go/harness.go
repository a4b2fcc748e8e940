// What the harness crate gives the Rust programs. The two must agree, and it has the explanations.

package main

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"time"
)

const (
	loopback            = "127.0.0.1:0"
	idleTimeout         = 60 * time.Second
	bufferSize          = 1024
	batch               = 1000
	dialBatch           = 20
	locksEach           = 20_000
	fanInCapacity       = 128
	pipelineCapacity    = 16
	messageLen          = 64
	broadcastByte       = 0x5a
	jobBatch            = 100
	poolCapacity        = 32
	queuedJobs          = 30_000
	logCapacity         = 1024
	frameLen            = 1 + 4096
	heartbeat           = time.Second
	heartbeats          = 3600
	stepsPerMicrosecond = 500
	mebibyte            = 1 << 20
	query               = 5 * time.Millisecond
	filesVariable       = "BENCH_FILES"
	upstreamVariable    = "BENCH_UPSTREAM"
)

func announceServer(address net.Addr) {
	fmt.Println(os.Getpid(), address)
	go exitWithStdin()
}

func announceRunning() {
	fmt.Println(os.Getpid())
	go exitWithStdin()
}

func announceParked() {
	fmt.Println(os.Getpid())
	exitWithStdin()
}

func exitWithStdin() {
	io.Copy(io.Discard, os.Stdin)
	os.Exit(0)
}

// measure repeats runBatch, which does size operations, and prints the nanoseconds for each.
func measure(duration time.Duration, size int, runBatch func() error) error {
	var each float64
	warmUp := duration / 5
	for _, phase := range []time.Duration{warmUp, duration} {
		start, operations := time.Now(), 0
		for time.Since(start) < phase {
			if err := runBatch(); err != nil {
				return err
			}
			operations += size
		}
		each = float64(time.Since(start)) / float64(operations)
	}
	fmt.Println(each)
	return nil
}

func scatter(n int, limit uint64) time.Duration {
	return time.Duration(uint64(n) * 2_654_435_761 % limit)
}

func farDelay(n int) time.Duration {
	return time.Hour + scatter(n, 3_600_000)*time.Millisecond
}

// answer turns a request into its reply.
func answer(message []byte, report uint64) {
	le := binary.LittleEndian
	steps, value, reported := message[0:], message[8:], message[16:]
	le.PutUint64(value, xorshift(le.Uint64(value), le.Uint64(steps)))
	if le.Uint64(reported) != 0 {
		le.PutUint64(reported, report)
	}
}

// block holds the calling thread for d, as a call into a C library does.
func block(d time.Duration) {
	rest := syscall.NsecToTimespec(d.Nanoseconds())
	for syscall.Nanosleep(&rest, &rest) == syscall.EINTR {
	}
}

func work(micros uint64) {
	xorshift(1, micros*stepsPerMicrosecond)
}

// Inlined into work, which drops the result, the computation would be removed.
//
//go:noinline
func xorshift(x, steps uint64) uint64 {
	for range steps {
		x ^= x << 13
		x ^= x >> 7
		x ^= x << 17
	}
	return x
}
