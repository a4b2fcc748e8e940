// The servers in which one goroutine has much to do, and many others compete with it.

package main

import (
	"bytes"
	"errors"
	"fmt"
	"log"
	"net"
	"sync/atomic"
	"time"
)

// control is the connection on which the driver asks for a task to be timed, and what a task needs.
type control struct {
	conn  net.Conn
	queue net.Listener // only the task accepts from it
	count int
}

// serverWithControl is a compute server, whose first connection goes to run with a second listener.
func serverWithControl(run func(control) error) func(args) error {
	return func(a args) error {
		l, err := listen()
		if err != nil {
			return err
		}
		conn, err := l.Accept()
		if err != nil {
			return err
		}
		queue, err := net.Listen("tcp", loopback)
		if err != nil {
			return err
		}
		fmt.Fprintln(conn, queue.Addr())
		go func() {
			if err := run(control{conn, queue, a.count}); err != nil {
				log.Fatal(err)
			}
		}()
		return acceptLoop(l, compute)
	}
}

// repeat runs task for each byte that arrives, and replies with the nanoseconds that it took.
func (c control) repeat(task func() (time.Duration, error)) error {
	for {
		if _, err := c.conn.Read(make([]byte, 1)); err != nil {
			return nil
		}
		took, err := task()
		if err != nil {
			return err
		}
		fmt.Fprintln(c.conn, took.Nanoseconds())
	}
}

func busyBroadcast(c control) (err error) {
	subscribers := make([]net.Conn, c.count)
	for i := range subscribers {
		if subscribers[i], err = c.queue.Accept(); err != nil {
			return err
		}
	}
	message := bytes.Repeat([]byte{broadcastByte}, messageLen)
	return c.repeat(func() (time.Duration, error) {
		start := time.Now()
		for _, subscriber := range subscribers {
			if _, err := subscriber.Write(message); err != nil {
				return 0, err
			}
		}
		return time.Since(start), nil
	})
}

func busyAccept(c control) error {
	return c.repeat(func() (time.Duration, error) {
		start := time.Now()
		for range c.count {
			if err := acceptOne(c.queue, compute); err != nil {
				return 0, err
			}
		}
		return time.Since(start), nil
	})
}

func busyDrain(c control) error {
	return c.repeat(func() (time.Duration, error) {
		values := make(chan int, c.count)
		for range c.count {
			values <- 1
		}
		close(values)
		// Filling the channel must not use up the time slice that is measured.
		time.Sleep(time.Millisecond)
		start, sum := time.Now(), 0
		for value := range values {
			sum += value
		}
		if sum != c.count {
			return 0, errors.New("a value was lost")
		}
		return time.Since(start), nil
	})
}

// besideJobs works through a queue of jobs once count connections are open.
// It reports how many are done.
func besideJobs(a args) error {
	var done atomic.Uint64
	jobs := make(chan uint64, queuedJobs)
	for range queuedJobs {
		jobs <- 1000
	}
	l, err := listen()
	if err != nil {
		return err
	}
	handle := func(c net.Conn) {
		answerRequests(c, func([]byte) uint64 { return done.Load() })
	}
	for range a.count {
		if err := acceptOne(l, handle); err != nil {
			return err
		}
	}
	go func() {
		for micros := range jobs {
			work(micros)
			done.Add(1)
		}
	}()
	return acceptLoop(l, handle)
}

// logger offers each request to a logger. It reports how many found its channel full.
func logger(a args) error {
	var dropped atomic.Uint64
	records := make(chan [messageLen]byte, logCapacity)
	go func() {
		for range records {
			work(1)
		}
	}()
	return server(func(c net.Conn) {
		answerRequests(c, func(request []byte) uint64 {
			select {
			case records <- [messageLen]byte(request):
			default:
				dropped.Add(1)
			}
			return dropped.Load()
		})
	})(a)
}
