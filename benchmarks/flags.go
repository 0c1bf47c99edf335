package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tiercache/tiercache/benchmarks/internal/suite"
	"github.com/tiercache/tiercache/benchmarks/internal/workload"
)

// maxEntries bounds what the flags ask to be held in memory.
const maxEntries = 10_000_000

type options struct {
	suite.Config
	rows    []suite.Row
	list    bool
	out     string
	docs    bool
	profile string
}

// errUsage means that the flag package has already said what is wrong.
var errUsage = errors.New("bad usage")

func parseFlags(args []string, stderr io.Writer) (options, error) {
	var o options
	pattern := regexp.MustCompile("")
	flags := flag.NewFlagSet("benchmarks", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.Func("run", "run only the rows whose names match this `regexp`", func(s string) (err error) {
		pattern, err = regexp.Compile(s)
		return err
	})
	flags.StringVar(&o.Only, "contender", "", "run only the contender of this `name`")
	flags.BoolVar(&o.list, "list", false, "list the rows and their contenders, and run nothing")
	flags.IntVar(&o.Rounds, "rounds", 9, "rounds in each timed row")
	flags.DurationVar(&o.RoundTime, "round-time", 100*time.Millisecond, "each contender's time in a round")
	flags.IntVar(&o.Runs, "runs", 3, "runs of each replay, each fill and each fixed rate")
	flags.DurationVar(&o.Watch, "watch", 15*time.Second, "how long a fault is watched")
	flags.IntVar(&o.Keys, "keys", 5000, "keys in the timed rows")
	flags.IntVar(&o.Entries, "entries", 100_000, "entries in the smaller fill; the larger has ten times as many")
	flags.IntVar(&o.Reads, "reads", 50_000, "reads in each generated workload")
	flags.IntVar(&o.Nodes, "nodes", 200, "nodes in the largest fleet on the bus; the others have a tenth and a hundredth as many")
	flags.IntVar(&o.Shards, "shards", 6, "shards in the largest Cluster; the others have one, and half as many")
	flags.Func("trace", "replay the file at this `path` (one key a line, plain or .gz), or a folder's .gz and .trace files; may be repeated", func(s string) error {
		traces, err := workload.ReadTraces(s)
		o.Traces = append(o.Traces, traces...)
		return err
	})
	flags.Func("sizes", "compare hit ratios at these `sizes`, such as 300,3000, and not at each workload's own", func(s string) error {
		for field := range strings.SplitSeq(s, ",") {
			size, err := strconv.Atoi(strings.TrimSpace(field))
			if err != nil {
				return fmt.Errorf("%q is not a whole number", field)
			}
			if err := within("a size", size, 2, maxEntries); err != nil {
				return err
			}
			o.Sizes = append(o.Sizes, size)
		}
		return nil
	})
	flags.StringVar(&o.out, "out", "out", "write results.md and its charts in this `folder`")
	flags.BoolVar(&o.docs, "docs", false, "also rewrite the results in "+docsPage+" and its charts")
	flags.StringVar(&o.profile, "cpuprofile", "", "write a CPU profile of one -contender in one row to this `file`")
	if err := flags.Parse(args); err != nil {
		return o, errors.Join(errUsage, err)
	}
	if flags.NArg() > 0 {
		return o, fmt.Errorf("%q is not a flag; choose rows with -run", flags.Arg(0))
	}

	o.rows = slices.DeleteFunc(suite.Rows(), func(row suite.Row) bool {
		return !pattern.MatchString(row.Name) || o.Only != "" && !slices.Contains(row.Contenders, o.Only)
	})
	return o, o.check()
}

func (o options) check() error {
	switch {
	case len(o.rows) == 0:
		return errors.New("no row matches -run and has that -contender; -list shows them")
	case o.profile != "" && (len(o.rows) > 1 || o.Only == ""):
		return errors.New("-cpuprofile needs one row and one contender, as in -run 'l1-hit$' -contender tiercache/go-redis")
	case o.docs && (len(o.rows) < len(suite.Rows()) || o.Only != ""):
		return errors.New("-docs needs every row and contender, so that the page holds one run")
	}
	return errors.Join(
		within("-rounds", o.Rounds, 1, 1000),
		within("-round-time", o.RoundTime, time.Millisecond, time.Minute),
		within("-runs", o.Runs, 1, 1000),
		within("-watch", o.Watch, 100*time.Millisecond, 10*time.Minute),
		within("-keys", o.Keys, 100, 8000), // a batch, and what fits in every default L1
		within("-entries", o.Entries, 100, maxEntries/10),
		within("-reads", o.Reads, 1000, maxEntries),
		within("-nodes", o.Nodes, 2, 1000),
		within("-shards", o.Shards, 1, 16),
	)
}

func within[T int | time.Duration](name string, v, low, high T) error {
	if v < low || v > high {
		return fmt.Errorf("%s is %v, and must be from %v to %v", name, v, low, high)
	}
	return nil
}
