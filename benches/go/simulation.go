// The simulated hour, under synctest and on pipes.

package main

import (
	"log"
	"net"
	"os"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// simulatedHour needs a test to run in, since synctest takes a *testing.T.
func simulatedHour(a args) error {
	test := func(t *testing.T) {
		measure(a.duration, 1, func() error {
			synctest.Test(t, func(*testing.T) { hour(a.count) })
			return nil
		})
		// Otherwise the testing package would print its verdict after the figure.
		os.Exit(0)
	}
	matchAll := func(_, _ string) (bool, error) { return true, nil }
	testing.Main(matchAll, []testing.InternalTest{{Name: "hour", F: test}}, nil, nil)
	return nil
}

func hour(conns int) {
	var clients sync.WaitGroup
	for range conns {
		conn, peer := net.Pipe()
		go echo(peer)
		clients.Go(func() {
			defer conn.Close()
			if err := beat(conn); err != nil {
				log.Fatal(err)
			}
		})
	}
	clients.Wait()
}

func beat(conn net.Conn) error {
	ticker := time.NewTicker(heartbeat)
	defer ticker.Stop()
	message := []byte{'x'}
	for range heartbeats {
		<-ticker.C
		conn.SetDeadline(time.Now().Add(idleTimeout))
		if _, err := conn.Write(message); err != nil {
			return err
		}
		if _, err := conn.Read(message); err != nil {
			return err
		}
	}
	return nil
}
