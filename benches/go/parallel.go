// The programs that compute or block on several goroutines.

package main

import (
	"errors"
	"log"
	"os/exec"
	"sync"
	"time"
)

func pool(capacity int, runJob func(uint64)) func(args) error {
	return func(a args) error {
		jobs := make(chan uint64, capacity)
		var pending sync.WaitGroup
		for range a.count {
			go func() {
				for micros := range jobs {
					runJob(micros)
					pending.Done()
				}
			}()
		}
		// A pool is usually idle before its first job.
		time.Sleep(10 * time.Millisecond)
		return measure(a.duration, jobBatch, func() error {
			pending.Add(jobBatch)
			for range jobBatch {
				jobs <- 200
			}
			pending.Wait()
			return nil
		})
	}
}

func fanOut(a args) error {
	return repeatFanOut(a, func() { work(1000) })
}

func fanOutAfterWait(a args) error {
	return repeatFanOut(a, func() {
		time.Sleep(time.Millisecond)
		work(20_000)
	})
}

func fanOutThatBlocks(a args) error {
	return repeatFanOut(a, func() { block(50 * time.Millisecond) })
}

func fanOutOfCommands(a args) error {
	return repeatFanOut(a, func() {
		if err := exec.Command("sleep", "0.05").Run(); err != nil {
			log.Fatal(err)
		}
	})
}

func repeatFanOut(a args, task func()) error {
	return measure(a.duration, 1, func() error {
		var wg sync.WaitGroup
		for range a.count {
			wg.Go(task)
		}
		wg.Wait()
		return nil
	})
}

func stages(a args) error {
	first := make(chan int, pipelineCapacity)
	last := first
	for range a.count {
		input, output := last, make(chan int, pipelineCapacity)
		last = output
		go func() {
			for n := range input {
				work(100)
				output <- n
			}
		}()
	}
	go func() {
		for n := 0; ; n++ {
			first <- n
		}
	}()
	expected := 0
	return measure(a.duration, jobBatch, func() error {
		for range jobBatch {
			if <-last != expected {
				return errors.New("a value was lost")
			}
			expected++
		}
		return nil
	})
}

func divide(a args) error {
	return measure(a.duration, 1, func() error {
		if conquer(a.count) != a.count {
			return errors.New("a leaf was lost")
		}
		return nil
	})
}

// conquer gives half of the leaves to a new goroutine and keeps the rest.
// It returns how many were computed.
func conquer(leaves int) int {
	if leaves <= 1 {
		work(100)
		return 1
	}
	left := make(chan int, 1)
	go func() { left <- conquer(leaves / 2) }()
	right := conquer(leaves - leaves/2)
	return <-left + right
}
