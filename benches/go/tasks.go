// The programs that spawn, send and lock.

package main

import (
	"errors"
	"runtime"
	"sync"
	"time"
)

// startParked starts count goroutines, and returns once they have all run up to a gate.
// Closing it ends them.
func startParked(count int, finished *sync.WaitGroup) chan struct{} {
	var started sync.WaitGroup
	started.Add(count)
	finished.Add(count)
	gate := make(chan struct{})
	wait := func() {
		started.Done()
		<-gate
		finished.Done()
	}
	for range count {
		go wait()
	}
	started.Wait()
	return gate
}

func park(a args) error {
	gate := startParked(a.count, new(sync.WaitGroup))
	announceParked()
	runtime.KeepAlive(gate)
	return nil
}

func spawnBatches(a args) error {
	var wg sync.WaitGroup
	return measure(a.duration, a.count, func() error {
		for range a.count {
			wg.Go(func() {})
		}
		wg.Wait()
		return nil
	})
}

func spawnParkedBatches(a args) error {
	var finished sync.WaitGroup
	return measure(a.duration, a.count, func() error {
		close(startParked(a.count, &finished))
		finished.Wait()
		return nil
	})
}

func roundTrip(a args) error {
	ping, pong := make(chan int), make(chan int)
	go func() {
		for n := range ping {
			pong <- n
		}
	}()
	return measure(a.duration, batch, func() error {
		for n := range batch {
			ping <- n
			if <-pong != n {
				return errors.New("another value came back")
			}
		}
		return nil
	})
}

func selectThree(a args) error {
	left, right := make(chan int), make(chan int)
	for _, c := range []chan int{left, right} {
		go func() {
			for {
				c <- 1
			}
		}()
	}
	timer := time.NewTimer(idleTimeout)
	return measure(a.duration, batch, func() error {
		for range batch {
			timer.Reset(idleTimeout)
			select {
			case <-left:
			case <-right:
			case <-timer.C:
				return errors.New("the producers have stopped")
			}
		}
		return nil
	})
}

func mutex(a args) error {
	locks := a.count * locksEach
	return measure(a.duration, locks, func() error {
		var wg sync.WaitGroup
		var mu sync.Mutex
		counter := 0
		for range a.count {
			wg.Go(func() {
				for range locksEach {
					mu.Lock()
					counter++
					mu.Unlock()
				}
			})
		}
		wg.Wait()
		if counter != locks {
			return errors.New("an increment was lost")
		}
		return nil
	})
}

func fanIn(a args) error {
	values := a.count * batch
	c := make(chan int, fanInCapacity)
	return measure(a.duration, values, func() error {
		for range a.count {
			go func() {
				for range batch {
					c <- 1
				}
			}()
		}
		for sum := 0; sum < values; {
			sum += <-c
		}
		return nil
	})
}
