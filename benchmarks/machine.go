package main

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/load"

	"github.com/tiercache/tiercache/benchmarks/internal/suite"
)

const unknown = "unknown"

// compared are the modules whose versions bear on the results.
var compared = []string{
	"github.com/dgraph-io/ristretto/v2", "github.com/go-redis/cache/v9", "github.com/maypok86/otter/v2",
	"github.com/redis/go-redis/v9", "github.com/redis/rueidis", "github.com/redis/rueidis/rueidisaside",
	"github.com/viccon/sturdyc", "github.com/vmihailenco/msgpack/v5", "go.opentelemetry.io/otel/sdk",
}

// A machine is the conditions of a run, as they were at its start.
type machine struct {
	config suite.Config
	start  time.Time
	load   string
}

func observe(c suite.Config) machine { return machine{c, time.Now(), loadAverage()} }

// describe returns a Markdown list, for the end of the run.
func (m machine) describe() string {
	processor := unknown
	if infos, err := cpu.Info(); err == nil && len(infos) > 0 {
		processor = infos[0].ModelName
	}
	var versions []string
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range build.Deps {
			if slices.Contains(compared, module.Path) {
				_, name, _ := strings.Cut(module.Path, "/")
				versions = append(versions, name+" "+module.Version)
			}
		}
	}
	c := m.config
	return fmt.Sprintf("- Hardware: %s, %d cores, %s/%s.\n", processor, runtime.GOMAXPROCS(0), runtime.GOOS, runtime.GOARCH) +
		fmt.Sprintf("- Load average over a minute: %s before the run, %s after.\n", m.load, loadAverage()) +
		fmt.Sprintf("- Versions: %s.\n", strings.Join(append([]string{runtime.Version(), c.Redis.Version}, versions...), ", ")) +
		fmt.Sprintf("- Run on %s, in %v, with `-rounds %d -round-time %v -runs %d -keys %d -entries %d -reads %d -nodes %d -shards %d -watch %v`.\n",
			m.start.Format(time.DateOnly), time.Since(m.start).Round(time.Second), c.Rounds, c.RoundTime, c.Runs, c.Keys, c.Entries, c.Reads, c.Nodes, c.Shards, c.Watch)
}

func loadAverage() string {
	average, err := load.Avg()
	if err != nil {
		return unknown
	}
	return fmt.Sprintf("%.2f", average.Load1)
}
