package counter_test

import (
	"context"
	"log/slog"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tiercache/tiercache/driver"
	"github.com/tiercache/tiercache/internal/test/redistest"
	"github.com/tiercache/tiercache/recipes/counter"
	rt "github.com/tiercache/tiercache/recipes/internal/recipetest"
)

// pipelines is a connection whose round trips pass through a function.
type pipelines struct {
	driver.Conn
	do func(context.Context, []driver.Command) []driver.Reply
}

func (p pipelines) Do(ctx context.Context, commands []driver.Command) []driver.Reply {
	return p.do(ctx, commands)
}

// fill gives key i the sum i+1.
func fill(t *testing.T, buffer *counter.Buffer, keys int) {
	t.Helper()
	for i := range keys {
		rt.Must(t, buffer.Add(strconv.Itoa(i), int64(i+1)))
	}
}

func TestCloseFlushesInBatches(t *testing.T) {
	const keys = 20_000
	server, conn := rt.Standalone(t)
	var roundTrips atomic.Int64
	counted := pipelines{conn, func(ctx context.Context, commands []driver.Command) []driver.Reply {
		roundTrips.Add(1)
		return conn.Do(ctx, commands)
	}}
	buffer, _ := newBuffer(t, open(t, counted, counter.Options{}), time.Hour)
	fill(t, buffer, keys)
	rt.Must(t, buffer.Close())
	if n := roundTrips.Load(); n > 50 {
		t.Errorf("%d keys took %d round trips", keys, n)
	}

	command, want := []any{"MGET"}, []string{}
	for i := range keys {
		command = append(command, "tc::counter:{"+t.Name()+":"+strconv.Itoa(i)+"}")
		want = append(want, strconv.Itoa(i+1))
	}
	got, err := server.Do(command...).StringSlice()
	rt.Must(t, err)
	rt.Equal(t, got, want)
}

func testBatches(t *testing.T, conn driver.Conn) {
	const keys = 150
	counters := open(t, conn, counter.Options{})
	buffer, _ := newBuffer(t, counters, time.Hour)
	for range 2 {
		fill(t, buffer, keys)
		rt.Must(t, buffer.Flush(t.Context()))
	}
	for i := range keys {
		rt.Equal(t, get(t, counters, strconv.Itoa(i)), int64(2*(i+1)))
	}
}

func TestOutageDuringAFlushLosesOneBatch(t *testing.T) {
	const keys = 3000
	_, conn := rt.Standalone(t)
	tap := &rt.Tap{Conn: conn}
	counters := open(t, tap, counter.Options{})
	buffer, log := newBuffer(t, counters, time.Hour)
	fill(t, buffer, keys)

	var commands atomic.Int64
	tap.Set(func(send func() driver.Reply) driver.Reply {
		if commands.Add(1) > keys/2 {
			return rt.Drop(send)
		}
		return send()
	})
	for range 3 {
		rt.Is(t, buffer.Flush(t.Context()), rt.ErrNoAnswer)
	}
	tap.Set(nil)
	rt.Must(t, buffer.Close())

	lost := 0
	for i := range keys {
		if value := get(t, counters, strconv.Itoa(i)); value == 0 {
			lost++
		} else {
			rt.Equal(t, value, int64(i+1))
		}
	}
	if logged := strings.Count(log.String(), "counts may be lost"); lost > logged || logged > 512 {
		t.Errorf("%d sums were lost and %d logged; want each of them logged, and at most 512", lost, logged)
	}
}

func TestFlushWaitsForAMigratingSlot(t *testing.T) {
	if testing.Short() {
		t.Skip("starts a Cluster")
	}
	const keys = 100
	cluster := redistest.StartCluster(t, 3, 0)
	conn := redistest.GoRedis().Dial(t, cluster.Target())
	var refusals atomic.Int64
	migrating := pipelines{conn, func(ctx context.Context, commands []driver.Command) []driver.Reply {
		replies := make([]driver.Reply, len(commands))
		for i, command := range commands {
			if strings.HasSuffix(command.Args[command.KeyAt], ":7}") && refusals.Add(1) <= 3 {
				replies[i].Err = driver.ServerError("TRYAGAIN Multiple keys request during rehashing of slot")
			} else {
				replies[i] = conn.Do(ctx, commands[i:i+1])[0]
			}
		}
		return replies
	}}
	counters := open(t, migrating, counter.Options{})
	buffer, _ := newBuffer(t, counters, time.Hour)
	fill(t, buffer, keys)
	rt.Must(t, buffer.Close())
	for i := range keys {
		rt.Equal(t, get(t, counters, strconv.Itoa(i)), int64(i+1))
	}
}

// slowRedis takes a time for each command, and answers every one with 1.
type slowRedis struct {
	driver.Conn
	perCommand time.Duration
}

func (slowRedis) Check(context.Context) error { return nil }
func (slowRedis) Cluster() bool               { return false }

func (r slowRedis) Do(_ context.Context, commands []driver.Command) []driver.Reply {
	replies := make([]driver.Reply, len(commands))
	for i := range replies {
		time.Sleep(r.perCommand)
		replies[i].Array = []driver.Reply{{Int: 1}, {Text: "1"}}
	}
	return replies
}

func TestBatchesStayWithinTheTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		defer time.Sleep(time.Hour) // until the link has given up on its round trips
		counters, err := counter.Open(t.Context(), slowRedis{perCommand: 20 * time.Millisecond}, "n", counter.Options{})
		rt.Must(t, err)
		buffer, err := counters.Buffer(counter.BufferOptions{Interval: time.Hour, Logger: slog.New(slog.DiscardHandler)})
		rt.Must(t, err)
		fill(t, buffer, 2000)
		rt.Must(t, buffer.Close())
	})
}
