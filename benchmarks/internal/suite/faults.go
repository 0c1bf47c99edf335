package suite

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tiercache/tiercache/benchmarks/internal/contender"
	"github.com/tiercache/tiercache/benchmarks/internal/report"
)

var (
	freshAfter  = report.Column{Name: "fresh after", Format: report.Nanoseconds, Better: report.Lower}
	oldReads    = report.Column{Name: "old reads", Format: report.Count, Better: report.Lower}
	failedReads = report.Column{Name: "failed reads", Format: report.Count, Better: report.Lower}
	firstRead   = report.Column{Name: "first read", Format: report.Nanoseconds, Better: report.Lower}
	medianRead  = report.Column{Name: "median read", Format: report.Nanoseconds, Better: report.Lower}
	answered    = report.Column{Name: "answered", Format: report.Count, Better: report.Higher}
)

// A fault is a row that runs one scenario for each contender. The scenarios mostly
// wait, so they run concurrently, and only once.
type fault struct {
	name, title string
	note        string // a format string, given the result of watch
	plan        plan
	columns     []report.Column
	watch       func(Config) time.Duration
	scenario    func(ctx context.Context, r *testbed, watch time.Duration) (measurements, error)
}

func (f fault) row() Row {
	return newRow(f.name, twoTiers, func(ctx context.Context, c Config, all contenders) (report.Result, error) {
		c.Progress(0, 1)
		outcomes := make([]measurements, len(all))
		var scenarios errgroup.Group
		for i, who := range all {
			scenarios.Go(func() error {
				r, err := openTestbed(ctx, c, who, f.plan)
				if err == nil {
					defer r.close()
					outcomes[i], err = f.scenario(ctx, r, f.watch(c))
				}
				if err != nil {
					return fmt.Errorf("%s: %w", who.Name, err)
				}
				return ctx.Err()
			})
		}
		err := scenarios.Wait()
		r := rounds{}
		for i, who := range all {
			r[who.Name] = outcomes[i : i+1]
		}
		return report.Result{Title: f.title, Note: fmt.Sprintf(f.note, f.watch(c)), Table: r.table(all, f.columns...)}, err
	})
}

func wholeWatch(c Config) time.Duration { return c.Watch }

func deleteDuringLoad() Row {
	return fault{
		name: "behaviour/delete-during-load", title: "A delete arrives during a load",
		note: "One node has read the origin when another changes the row and deletes the key. The load then ends, " +
			"and the first node is read every 10 ms. \"Never\" means not within %v.",
		plan: plan{moreNodes: 1}, columns: []report.Column{freshAfter, oldReads, failedReads},
		watch: func(c Config) time.Duration { return c.Watch / 5 }, // This scenario waits for no timeout.
		scenario: func(ctx context.Context, r *testbed, watch time.Duration) (measurements, error) {
			key := contender.KeyOf(1)
			loading, deleted, loaded := make(chan struct{}), make(chan struct{}), make(chan error, 1)
			hold := sync.OnceFunc(func() {
				close(loading)
				<-deleted
			})
			r.origin.Delay = func(int64) { hold() }
			go func() { loaded <- read(ctx, r.nodes[0], key) }()
			select {
			case <-loading:
			case err := <-loaded:
				return nil, errors.Join(errors.New("the read made no load"), err)
			}
			version := r.origin.Write(key.ID)
			err := r.nodes[1].Delete(ctx, key)
			close(deleted)
			if err := errors.Join(err, <-loaded); err != nil {
				return nil, err
			}
			r.awaitWrites()
			return awaitVersion(ctx, r.nodes[0], key, version, watch), nil
		},
	}.row()
}

func lostInvalidation() Row {
	return fault{
		name: "behaviour/lost-invalidation", title: "An invalidation is lost",
		note: "A node has the key in L1 when its connections go silent; new ones work. Another node changes the row and " +
			"deletes the key, and the first is read every 10 ms. \"Never\" means not within %v. " +
			"go-redis/cache and sturdyc send no invalidation, so they serve the old value until their L1's TTL, fault or no fault. " +
			"go-redis/csc has a `MaxStaleness` of 5 s.",
		plan: plan{Setup: contender.Setup{Faults: true}, moreNodes: 1}, columns: []report.Column{freshAfter, oldReads, failedReads}, watch: wholeWatch,
		scenario: func(ctx context.Context, r *testbed, watch time.Duration) (measurements, error) {
			if err := r.warm(ctx, 2, plan{}); err != nil {
				return nil, err
			}
			key := contender.KeyOf(1)
			r.proxy.SilenceExisting()
			version := r.origin.Write(key.ID)
			if err := r.nodes[1].Delete(ctx, key); err != nil {
				return nil, err
			}
			return awaitVersion(ctx, r.nodes[0], key, version, watch), nil
		},
	}.row()
}

// awaitVersion reads until the node gives the version, or watch has passed.
func awaitVersion(ctx context.Context, node *contender.Node, key contender.Key, version int64, watch time.Duration) measurements {
	start := time.Now()
	ctx, cancel := context.WithTimeout(ctx, watch)
	defer cancel()
	f := measurements{freshAfter.Name: math.Inf(1), oldReads.Name: 0, failedReads.Name: 0}
	for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		switch got, err := node.Get(ctx, key); {
		case err != nil:
			f[failedReads.Name]++
		case got.Version < version:
			f[oldReads.Name]++
		default:
			f[freshAfter.Name] = float64(time.Since(start))
			return f
		}
	}
	return f
}

const silentReads = 100

func silentRedis() Row {
	return fault{
		name: "behaviour/silent-redis", title: "Redis goes silent",
		note: "Connections stay open and nothing comes back. One goroutine reads 100 new keys in turn, " +
			"under one deadline of %v, and stops when that has passed.",
		plan: plan{Setup: contender.Setup{Faults: true}}, columns: []report.Column{firstRead, medianRead, answered, failedReads}, watch: wholeWatch,
		scenario: func(ctx context.Context, r *testbed, watch time.Duration) (measurements, error) {
			if err := r.warm(ctx, 1, plan{}); err != nil {
				return nil, err
			}
			r.proxy.SilenceAll()
			ctx, cancel := context.WithTimeout(ctx, watch)
			defer cancel()
			f := measurements{answered.Name: 0, failedReads.Name: 0}
			var took series
			for len(took) == 0 || len(took) < silentReads && ctx.Err() == nil {
				start := time.Now()
				if err := read(ctx, r.nodes[0], contender.KeyOf(int64(1+len(took)))); err != nil {
					f[failedReads.Name]++
				} else {
					f[answered.Name]++
				}
				took = append(took, float64(time.Since(start)))
			}
			f[firstRead.Name], f[medianRead.Name] = took[0], took.median()
			return f, nil
		},
	}.row()
}
