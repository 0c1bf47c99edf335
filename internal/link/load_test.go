package link_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tiercache/tiercache/driver"
	"github.com/tiercache/tiercache/internal/link"
	"github.com/tiercache/tiercache/internal/test/netmodel"
)

// maxConnections is the limit that docs/operations.md states.
const maxConnections = 17

var largestValue = strings.Repeat("v", 8<<20)

// A sizedServer holds, under each key, a value of as many bytes as the key says.
type sizedServer struct{ driver.Conn }

func (sizedServer) Cluster() bool { return false }

func (sizedServer) Do(_ context.Context, commands []driver.Command) []driver.Reply {
	replies := make([]driver.Reply, len(commands))
	if isProbe(commands) {
		return replies
	}
	for i, command := range commands {
		var values []driver.Reply
		for _, key := range command.Args[command.KeyAt:] {
			size, _ := strconv.Atoi(key)
			values = append(values, text(largestValue[:size]))
		}
		if replies[i] = values[0]; command.Args[0] == "MGET" {
			replies[i] = list(values...)
		}
	}
	return replies
}

// A loadedLink is a link over a modelled network. Its test fails if it ever goes down, or
// uses too many connections.
type loadedLink struct {
	*link.Link
	t *testing.T
}

func onNetwork(t *testing.T, network *netmodel.Conn, test func(loadedLink)) {
	synctest.Test(t, func(t *testing.T) {
		network.Conn = sizedServer{}
		l := link.New(network, timeout, func() { t.Error("the link went down") })
		defer l.Close()
		l.Restore()
		test(loadedLink{l, t})
		if peak := network.PeakConnections(); peak > maxConnections {
			t.Errorf("%d connections were in use at once", peak)
		}
	})
}

// read reads n values of one size in one list, and returns how many reads gave up.
func (l loadedLink) read(ctx context.Context, flow *link.Flow, n, size int) (busy int) {
	calls := make([]*link.Call, n)
	for i := range calls {
		calls[i] = l.PrepareGet(strconv.Itoa(size)).In(flow)
	}
	link.DoFor(ctx, calls)
	for _, c := range calls {
		if reply := c.Reply(); errors.Is(reply.Err, link.ErrBusy) {
			busy++
		} else if reply.Err != nil || len(reply.Text) != size {
			l.t.Errorf("got %d bytes and %v, want %d", len(reply.Text), reply.Err, size)
			break
		}
	}
	return busy
}

// crowd is read, by several callers at once.
func (l loadedLink) crowd(callers int, flow *link.Flow, n, size int) int {
	var busy atomic.Int64
	var all sync.WaitGroup
	for range callers {
		all.Go(func() { busy.Add(int64(l.read(l.t.Context(), flow, n, size))) })
	}
	all.Wait()
	return int(busy.Load())
}

// slowest repeats call until the function that it returns is called. That gives the
// longest time that one took.
func slowest(call func()) (stop func() time.Duration) {
	var stopped atomic.Bool
	result := make(chan time.Duration)
	go func() {
		var longest time.Duration
		for ; !stopped.Load(); time.Sleep(10 * time.Millisecond) {
			began := time.Now()
			call()
			longest = max(longest, time.Since(began))
		}
		result <- longest
	}()
	return func() time.Duration { stopped.Store(true); return <-result }
}

func TestLoadIsNoOutage(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		bandwidth           int
		roundTrip           time.Duration
		callers, keys, size int
		// othersWait is the longest that another cache's read may take.
		othersWait time.Duration
	}{
		"800 values of 100 KB":            {netmodel.Gigabit, ms, 1, 800, 100_000, 10 * ms},
		"8,000 of them":                   {netmodel.Gigabit, ms, 1, 8000, 100_000, 10 * ms},
		"800 at 100 Mbit":                 {netmodel.Gigabit / 10, ms, 1, 800, 100_000, 100 * ms},
		"20 callers of 4 MB":              {netmodel.Gigabit, ms, 20, 1, 4_000_000, 40 * ms},
		"100 of them":                     {netmodel.Gigabit, ms, 100, 1, 4_000_000, 40 * ms},
		"50,000 callers":                  {netmodel.Gigabit, ms, 50_000, 1, 1000, 40 * ms},
		"50,000 callers from 300 ms away": {netmodel.Gigabit, 300 * ms, 50_000, 1, 100, 650 * ms},
	} {
		t.Run(name, func(t *testing.T) {
			onNetwork(t, &netmodel.Conn{Bandwidth: c.bandwidth, RoundTrip: c.roundTrip}, func(l loadedLink) {
				var large, small link.Flow
				stop := slowest(func() { l.read(l.t.Context(), &small, 1, 100) })
				if busy := l.crowd(c.callers, &large, c.keys, c.size); busy != 0 {
					l.t.Errorf("%d reads gave up", busy)
				}
				if waited := stop(); waited > c.othersWait {
					l.t.Errorf("another cache's read took %v", waited)
				}
			})
		})
	}
}

func TestUrgentCallsAndHeartbeatsPassTheReads(t *testing.T) {
	const roundTrip = 10 * time.Millisecond
	onNetwork(t, &netmodel.Conn{Bandwidth: netmodel.Gigabit, RoundTrip: roundTrip}, func(l loadedLink) {
		urgent := link.Flow{Urgent: true}
		deletes := slowest(func() { l.Prepare(script("k")).In(&urgent).Start().Reply() })
		heartbeats := slowest(func() { l.Heartbeat(l.t.Context(), script("k")) })
		var caches sync.WaitGroup
		for range 10 {
			caches.Go(func() { l.crowd(50, new(link.Flow), 1, 4_000_000) })
		}
		caches.Wait()
		if d, h := deletes(), heartbeats(); max(d, h) > 2*roundTrip {
			l.t.Errorf("a delete took %v, and a heartbeat %v", d, h)
		}
	})
}

// Callers ask for twice what the network can carry.
func TestAnOverloadedLinkCarriesWhatItCanAndThenRecovers(t *testing.T) {
	const size, capacity = 100_000, 125 // values a second
	for _, callerHas := range []time.Duration{2 * time.Second, time.Hour} {
		onNetwork(t, &netmodel.Conn{Bandwidth: size * capacity, RoundTrip: time.Millisecond}, func(l loadedLink) {
			var flow link.Flow
			offer := func(perSecond, seconds int) int {
				var answered atomic.Int64
				var callers sync.WaitGroup
				for range perSecond * seconds {
					callers.Go(func() {
						ctx, cancel := context.WithTimeout(l.t.Context(), callerHas)
						defer cancel()
						answered.Add(int64(1 - l.read(ctx, &flow, 1, size)))
					})
					time.Sleep(time.Second / time.Duration(perSecond))
				}
				callers.Wait()
				return int(answered.Load())
			}
			if answered := offer(2*capacity, 30); answered < 30*capacity*8/10 {
				l.t.Errorf("with %v, %d reads were answered, of a possible %d", callerHas, answered, 30*capacity)
			}
			if answered := offer(100, 10); answered != 1000 {
				l.t.Errorf("with %v, %d of 1000 reads were answered afterwards", callerHas, answered)
			}
		})
	}
}

func TestAFlowLearnsFromRepliesThatNeverArrive(t *testing.T) {
	onNetwork(t, &netmodel.Conn{Bandwidth: netmodel.Gigabit / 10}, func(l loadedLink) {
		var flow link.Flow
		l.read(l.t.Context(), &flow, 1, 10)
		var busy []int
		for range 4 {
			busy = append(busy, l.read(l.t.Context(), &flow, 500, 200_000))
		}
		if busy[0] == 0 || busy[3] != 0 {
			l.t.Errorf("%v reads gave up, want some at first and none in the end", busy)
		}
	})
}

func TestALongListGivesUpOnlyOnce(t *testing.T) {
	onNetwork(t, &netmodel.Conn{Bandwidth: 5_000_000}, func(l loadedLink) {
		began := time.Now()
		if busy := l.read(l.t.Context(), new(link.Flow), 10_000, 8_000_000); busy != 10_000 || time.Since(began) > 10*timeout {
			l.t.Errorf("%d reads gave up after %v", busy, time.Since(began))
		}
	})
}

func TestSteadyReadsOfADistantPrimaryDoNotWaitForReplies(t *testing.T) {
	const roundTrip = 2 * time.Millisecond
	onNetwork(t, &netmodel.Conn{Bandwidth: netmodel.Gigabit, RoundTrip: roundTrip}, func(l loadedLink) {
		flow := new(link.Flow)
		l.read(l.t.Context(), flow, 1, 100)
		var readers sync.WaitGroup
		for range 200 {
			readers.Go(func() {
				began := time.Now()
				if l.read(l.t.Context(), flow, 1, 100); time.Since(began) > roundTrip*3/2 {
					l.t.Errorf("a read took %v", time.Since(began))
				}
			})
			time.Sleep(roundTrip / 10)
		}
		readers.Wait()
	})
}
