// The benchmark's programs, written with Go's standard library.
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"time"
)

// args is what a program is asked to do.
type args struct {
	count    int           // goroutines or timers, where that can vary
	duration time.Duration // how long it measures for, if it times itself
}

// A name that asks gonet for something that Go does not offer runs Go's plain program.
var programs = map[string]func(args) error{
	"echo":              server(echo),
	"pipeline":          server(pipeline),
	"compute":           server(compute),
	"blocking-echo":     server(blockingEcho),
	"copy":              server(copyBack),
	"mux":               server(mux),
	"readable-echo":     server(echo),
	"readable-compute":  server(compute),
	"udp":               udp,
	"udp-batch":         udp,
	"dial":              dial,
	"dial-main":         dial,
	"park":              park,
	"spawn":             spawnBatches,
	"spawn-park":        spawnParkedBatches,
	"channel":           roundTrip,
	"channel-across":    roundTrip,
	"select":            selectThree,
	"mutex":             mutex,
	"fan-in":            fanIn,
	"pool":              pool(poolCapacity, work),
	"pool-block":        pool(poolCapacity, func(uint64) { block(query) }),
	"fan-out-block":     fanOutThatBlocks,
	"fan-out-command":   fanOutOfCommands,
	"pool-unbuffered":   pool(0, work),
	"fan-out":           fanOut,
	"fan-out-wait":      fanOutAfterWait,
	"stages":            stages,
	"divide":            divide,
	"busy-broadcast":    serverWithControl(busyBroadcast),
	"busy-accept":       serverWithControl(busyAccept),
	"busy-drain":        serverWithControl(busyDrain),
	"beside-jobs":       besideJobs,
	"logger":            logger,
	"http-server":       httpServer,
	"https-server":      httpsServer,
	"http-client":       httpClient,
	"http-proxy":        httpProxy,
	"deadline-push":     pushDeadline,
	"deadline-lateness": lateness,
	"simulated-hour":    simulatedHour,
	"timers":            replaceTimers,
}

func main() {
	log.SetFlags(0)
	if err := run(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(words []string) (err error) {
	if len(words) < 1 || len(words) > 3 {
		return errors.New("usage: PROGRAM [COUNT [MILLISECONDS]]")
	}
	program, ok := programs[words[0]]
	if !ok {
		return fmt.Errorf("no program is named %q", words[0])
	}
	numbers := [2]int{1000, 1000}
	for i, word := range words[1:] {
		if numbers[i], err = strconv.Atoi(word); err != nil {
			return err
		}
	}
	return program(args{numbers[0], time.Duration(numbers[1]) * time.Millisecond})
}
