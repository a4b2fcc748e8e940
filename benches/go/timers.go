// The programs about deadlines and timers.

package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"time"
)

// withIdleConn calls f with a connection that has waited for a byte under a deadline, and will
// receive no more.
func withIdleConn(f func(net.Conn) error) error {
	l, err := net.Listen("tcp", loopback)
	if err != nil {
		return err
	}
	go acceptLoop(l, echo)
	c, err := net.Dial("tcp", l.Addr().String())
	if err != nil {
		return err
	}
	buf := make([]byte, 1)
	c.SetDeadline(time.Now().Add(idleTimeout))
	if _, err := c.Write(buf); err != nil {
		return err
	}
	if _, err := c.Read(buf); err != nil {
		return err
	}
	return f(c)
}

func pushDeadline(a args) error {
	return withIdleConn(func(c net.Conn) error {
		return measure(a.duration, batch, func() error {
			for range batch {
				if err := c.SetDeadline(time.Now().Add(idleTimeout)); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

func lateness(a args) error {
	return withIdleConn(func(c net.Conn) error {
		var samples []time.Duration
		buf := make([]byte, 1)
		for start := time.Now(); time.Since(start) < a.duration; {
			deadline := time.Now().Add((200 + scatter(len(samples), 2000)) * time.Microsecond)
			c.SetReadDeadline(deadline)
			_, err := c.Read(buf)
			late := time.Since(deadline)
			if late < 0 || !errors.Is(err, os.ErrDeadlineExceeded) {
				return fmt.Errorf("the read ended %v after its deadline with %v", late, err)
			}
			samples = append(samples, late)
		}
		slices.Sort(samples)
		fmt.Println(samples[len(samples)/2].Nanoseconds())
		return nil
	})
}

func replaceTimers(a args) error {
	started := 0
	start := func() *time.Timer {
		started++
		return time.AfterFunc(farDelay(started), func() {})
	}
	timers := make([]*time.Timer, a.count)
	for i := range timers {
		timers[i] = start()
	}
	return measure(a.duration, a.count, func() error {
		for i, timer := range timers {
			if !timer.Stop() {
				return errors.New("a timer fired early")
			}
			timers[i] = start()
		}
		return nil
	})
}
