package suite

import (
	"context"
	"math"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tiercache/tiercache/benchmarks/internal/contender"
	"github.com/tiercache/tiercache/benchmarks/internal/report"
	"github.com/tiercache/tiercache/benchmarks/internal/server"
)

func tiny(t *testing.T) Config {
	t.Helper()
	redis, err := server.Find(t.Context())
	if err != nil && os.Getenv("CI") == "" {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
	return Config{
		Redis: redis, Rounds: 1, RoundTime: time.Millisecond, Runs: 1,
		Watch: 7 * time.Second, // past tiercache's MaxStaleness
		Keys:  100, Entries: 100, Reads: 1000, Nodes: 3, Shards: 2,
		Progress: func(int, int) {},
	}
}

// Every row checks its own counts. This adds what should come of them.
func TestEveryRow(t *testing.T) {
	c := tiny(t)
	wantTargets := map[string]int{
		"speed/l1-hit": 12, "speed/l1-hit-traced": 2, "speed/l1-hit-strict": 2, "speed/l2-hit": 2, "speed/l2-hit-alone": 4, "speed/cold-miss": 4,
		"speed/l1-hit-audited": 1, "speed/get-many": 4, "memory/redis": 1, "memory/l1": 2, "memory/growth": 3, "hits/traces": 1, "hits/loops-and-scans": 1,
		"speed/http-hit": 1, "speed/l1-hit-integers": 2, "speed/mix": 2, "behaviour/batch-window": 2,
	}
	run := func(row Row) {
		t.Run(row.Name, func(t *testing.T) {
			result, err := row.Run(t.Context(), c)
			if err != nil {
				t.Fatal(err)
			}
			t.Log("\n" + result.Markdown(""))
			if len(result.Targets) != wantTargets[row.Name] {
				t.Errorf("got %d targets, want %d", len(result.Targets), wantTargets[row.Name])
			}
			checkBehaviour(t, result)
		})
	}
	// These rows mostly wait, for a fault to pass or a Cluster to form, so the others run meanwhile.
	waits := func(row Row) bool {
		return slices.Contains([]string{"behaviour/delete-during-load", "behaviour/lost-invalidation", "behaviour/silent-redis", "bus/shards"}, row.Name)
	}
	var waiting sync.WaitGroup
	for _, row := range Rows() {
		if waits(row) {
			waiting.Go(func() { run(row) })
		}
	}
	for _, row := range Rows() {
		if !waits(row) {
			run(row)
		}
	}
	waiting.Wait()
}

func checkBehaviour(t *testing.T, result report.Result) {
	want := func(line, column string, low, high float64) {
		t.Helper()
		if got := result.Table.Value(line, column); !(got >= low && got <= high) {
			t.Errorf("%s, %s: got %v, want %v to %v", line, column, got, low, high)
		}
	}
	never := math.Inf(1)
	for _, us := range ours {
		switch result.Row {
		case "speed/l2-hit", "speed/l2-hit-alone", "speed/cold-miss", "speed/get-many", "speed/mix":
			want(us.Name, redisCPU.Name, 1, math.MaxFloat64)
		case "behaviour/stampede":
			want(us.Name, loads.Name, 1, fleetSize) // 1, unless the machine is so busy that Redis seems silent
		case "behaviour/delete-during-load", "behaviour/lost-invalidation":
			want(us.Name, freshAfter.Name, 0, math.MaxFloat64)
			want(us.Name, failedReads.Name, 0, 0)
		case "behaviour/silent-redis":
			want(us.Name, answered.Name, silentReads, silentReads)
		case "behaviour/batch-window":
			want(us.Name, originCalls.Name, concurrentGets, concurrentGets)
			want(us.Name+"/window", originCalls.Name, 1, concurrentGets-1)
			want(us.Name+"/window", loneGet.Name, float64(window), never)
		case "speed/fixed-rate":
			want(us.Name+", at 2,000/s", openP50.Name, float64(nearbyRoundTrip), never)
		case "bus/nodes":
			want(us.Name+", nodes: 3, saturated", messagesEach.Name, 3, 3)
			want(us.Name+", nodes: 3, at 200/s", bytesPerMessage.Name, 50, 150)
		case "bus/shards":
			want(us.Name+", shards: 2, saturated", messagesEach.Name, 4, 4)
		case "load/shared-key":
			for _, oc := range sharedKeyCases {
				line := oc.name + ", " + strings.TrimPrefix(us.Name, "tiercache/")
				want(line, allLoads.Name, 1, never)
				want(line, downloaded.Name, 1, never)
			}
		}
	}
	switch result.Row {
	case "behaviour/stampede":
		want(contender.RueidisAside.Name, loads.Name, 1, 1)
	case "behaviour/delete-during-load":
		want(contender.GoRedisCache.Name, freshAfter.Name, never, never)
	case "behaviour/lost-invalidation":
		want(ours[0].Name, oldReads.Name, 1, never) // or the fault lost nothing
		want(contender.Sturdyc.Name, freshAfter.Name, never, never)
	case "memory/redis":
		want(ours[0].Name, "beyond the payload", 1, maxRedisOverhead)
		want(contender.RueidisAside.Name, "beyond the payload", 0, 0)
	case "hits/loops-and-scans":
		want("loop / 20", contender.WithLRU.Name, 0, 0)
	}
}

func TestARowRefusesWhatItDoesNotClaim(t *testing.T) {
	c := tiny(t)
	for _, tc := range []struct {
		name string
		row  timed
		want string
	}{
		{"L2 hits as L1 hits", timed{plan: withoutL1, work: l1Work}, "not all were L1 hits"},
		{"L1 hits as L2 hits", timed{work: batchWork}, "not all were L2 hits"},
		{"hits as misses", timed{work: coldWork}, "new keys made"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			tc.row.goroutines, tc.row.timeEvery = 1, 1
			if _, err := tc.row.run(t.Context(), c, ours[:1]); err == nil || !strings.Contains(err.Error(), tc.want) {
				t.Errorf("got %v, want %q", err, tc.want)
			}
		})
	}
}

func TestDriverCountsEveryStepOnce(t *testing.T) {
	var taken [3]int
	d := loadGenerator{timeEvery: 5, awaitWrites: func() {}, next: make([]int, len(taken)), step: func(_ context.Context, g, i int) error {
		if i != taken[g] {
			t.Errorf("goroutine %d: step %d came after %d others", g, i, taken[g])
		}
		taken[g]++
		return nil
	}}
	var counted int64
	for range 2 {
		l, err := d.run(t.Context(), time.Millisecond)
		if err != nil {
			t.Fatal(err)
		}
		counted += l.steps
	}
	if want := int64(taken[0] + taken[1] + taken[2]); counted != want {
		t.Errorf("counted %d steps of %d", counted, want)
	}
}

func TestHistogramQuantile(t *testing.T) {
	var h histogram
	for us := range 1000 {
		h.add(time.Duration(us+1) * time.Microsecond)
	}
	if got := h.quantile(0.99); got < 990e3 || got > 1.02*990e3 {
		t.Errorf("got %v ns, want 990 µs to within 2%%", got)
	}
}

func TestTheFastestPeerHasTheHighestMedian(t *testing.T) {
	r := rounds{
		contender.Sturdyc.Name:    {{perSecond.Name: 1}, {perSecond.Name: 9}, {perSecond.Name: 1}},
		contender.GoRedisCSC.Name: {{perSecond.Name: 2}, {perSecond.Name: 2}, {perSecond.Name: 2}},
	}
	if got := r.fastestPeer().Name; got != contender.GoRedisCSC.Name {
		t.Errorf("got %s", got)
	}
}

func TestATargetIsTheMedianOfPairedRounds(t *testing.T) {
	ratios := series{10, 40, 30}.over(series{10, 10, 15})
	if target := ratios.atLeast(2, report.Ratio, ""); !target.Met() || target.Got != 2 || target.Low != 1 || target.High != 4 {
		t.Errorf("got %+v", target)
	}
	if ratios.atLeast(2.001, report.Ratio, "").Met() || ratios.atMost(1.999, report.Ratio, "").Met() {
		t.Error("a near miss counts as met")
	}
}
