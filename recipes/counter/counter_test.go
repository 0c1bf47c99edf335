package counter_test

import (
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tiercache/tiercache/driver"
	"github.com/tiercache/tiercache/internal/test/redistest"
	"github.com/tiercache/tiercache/recipes/counter"
	rt "github.com/tiercache/tiercache/recipes/internal/recipetest"
)

func open(t *testing.T, conn driver.Conn, opts counter.Options) *counter.Counters {
	t.Helper()
	opts.RedisTimeout = rt.WaitTimeout
	counters, err := counter.Open(t.Context(), conn, t.Name(), opts)
	rt.Must(t, err)
	return counters
}

func get(t *testing.T, counters *counter.Counters, key string) int64 {
	t.Helper()
	value, err := counters.Get(t.Context(), key)
	rt.Must(t, err)
	return value
}

func add(t *testing.T, counters *counter.Counters, key string, delta int64) int64 {
	t.Helper()
	value, err := counters.Add(t.Context(), key, delta)
	rt.Must(t, err)
	return value
}

func TestEverywhere(t *testing.T) {
	rt.Suite{
		"Add": testAdd, "WholeRange": testWholeRange, "Take": testTake, "Sale": testSale,
		"Expiry": testExpiry, "Buffer": testBuffer, "Batches": testBatches,
	}.Run(t)
}

func testAdd(t *testing.T, conn driver.Conn) {
	counters := open(t, conn, counter.Options{})
	rt.Equal(t, get(t, counters, "k"), 0)
	rt.Equal(t, add(t, counters, "k", 5), 5)
	rt.Equal(t, add(t, counters, "k", -7), -2)
	rt.Equal(t, get(t, counters, "k"), -2)
	rt.Must(t, counters.Delete(t.Context(), "k"))
	rt.Equal(t, get(t, counters, "k"), 0)
}

func testWholeRange(t *testing.T, conn driver.Conn) {
	counters := open(t, conn, counter.Options{})
	for _, edge := range []struct{ end, step int64 }{{math.MaxInt64, 1}, {math.MinInt64, -1}} {
		rt.Must(t, counters.Set(t.Context(), "k", edge.end-2*edge.step))
		rt.Equal(t, add(t, counters, "k", edge.step), edge.end-edge.step)
		rt.Equal(t, add(t, counters, "k", edge.step), edge.end)
		_, err := counters.Add(t.Context(), "k", edge.step)
		rt.Is(t, err, counter.ErrOverflow)
		rt.Equal(t, get(t, counters, "k"), edge.end)
	}
	rt.Equal(t, add(t, counters, "k", math.MaxInt64), -1)
	rt.Equal(t, add(t, counters, "fresh", math.MinInt64), math.MinInt64)
}

func testTake(t *testing.T, conn driver.Conn) {
	counters := open(t, conn, counter.Options{})
	for _, c := range []struct{ stock, n, left int64 }{
		{5, 5, 0}, {5, 6, 5}, {10, 9, 1}, {9, 10, 9}, {0, 1, 0}, {-100, 1, -100},
		{1 << 53, 1<<53 + 1, 1 << 53},
		{math.MaxInt64 - 1, math.MaxInt64, math.MaxInt64 - 1},
		{math.MaxInt64, math.MaxInt64 - 1, 1},
	} {
		rt.Must(t, counters.Set(t.Context(), "k", c.stock))
		left, taken, err := counters.Take(t.Context(), "k", c.n)
		if left != c.left || taken != (c.stock >= c.n) || err != nil {
			t.Errorf("taking %d of %d gave %d, %t, %v", c.n, c.stock, left, taken, err)
		}
		rt.Equal(t, get(t, counters, "k"), c.left)
	}
	left, taken, err := counters.Take(t.Context(), "missing", 1)
	if left != 0 || taken || err != nil {
		t.Errorf("taking from a missing counter gave %d, %t, %v", left, taken, err)
	}
}

func testSale(t *testing.T, conn driver.Conn) {
	rt.Must(t, open(t, conn, counter.Options{}).Set(t.Context(), "k", 25))
	var sold atomic.Int64
	var buyers sync.WaitGroup
	for range 3 {
		counters := open(t, conn, counter.Options{})
		for range 20 {
			buyers.Go(func() {
				_, taken, err := counters.Take(t.Context(), "k", 1)
				rt.Is(t, err, nil)
				if taken {
					sold.Add(1)
				}
			})
		}
	}
	buyers.Wait()
	rt.Equal(t, sold.Load(), 25)
}

func testExpiry(t *testing.T, conn driver.Conn) {
	counters := open(t, conn, counter.Options{TTL: 50 * time.Millisecond})
	add(t, counters, "k", 100)
	redistest.Eventually(t, rt.WaitTimeout, "a busy counter starts again", func() bool { return add(t, counters, "k", 1) == 1 })
}

// spentTTL makes the last argument, the TTL, one that has already run out.
type spentTTL struct{ driver.Conn }

func (c spentTTL) Do(ctx context.Context, commands []driver.Command) []driver.Reply {
	args := slices.Clone(commands[0].Args)
	args[len(args)-1] = "-1"
	return c.Conn.Do(ctx, []driver.Command{{Args: args, KeyAt: commands[0].KeyAt}})
}

// PEXPIRE deletes the key at once if the TTL has passed by the time it is set.
func TestTTLThatEndsWithinAdd(t *testing.T) {
	_, conn := rt.Standalone(t)
	rt.Equal(t, add(t, open(t, spentTTL{conn}, counter.Options{TTL: time.Millisecond}), "k", 3), 3)
}

func TestStored(t *testing.T) {
	const key = "shop::counter:{TestStored:a%3Ab}"
	server, conn := rt.Standalone(t)
	counters := open(t, conn, counter.Options{Prefix: "shop", TTL: time.Hour})
	add(t, counters, "a:b", -42)
	rt.Equal(t, server.Do("GET", key).Val(), "-42")
	rt.Lasts(t, server, key, time.Hour)

	rt.Must(t, server.Do("EXPIRE", key, 600).Err())
	add(t, counters, "a:b", 1)
	rt.Lasts(t, server, key, 10*time.Minute)
	rt.Must(t, counters.Set(t.Context(), "a:b", 1))
	rt.Lasts(t, server, key, time.Hour)

	rt.Must(t, open(t, conn, counter.Options{Prefix: "shop"}).Set(t.Context(), "a:b", 1))
	rt.Equal(t, server.Do("PTTL", key).Val(), any(int64(-1)))

	rt.Must(t, server.Do("SET", key, "many").Err())
	_, err := counters.Get(t.Context(), "a:b")
	rt.Says(t, err, "other than an integer")
	_, err = counters.Add(t.Context(), "a:b", 1)
	rt.Says(t, err, "other than an integer")
	_, _, err = counters.Take(t.Context(), "a:b", 1)
	rt.Says(t, err, "other than an integer")

	rt.Must(t, server.Do("CONFIG", "SET", "maxmemory", 1).Err())
	_, err = counters.Add(t.Context(), "full", 1)
	rt.Says(t, err, "OOM")
}

func TestBadInput(t *testing.T) {
	conn := rt.Embedded(t)
	_, err := counter.Open(t.Context(), conn, "n", counter.Options{TTL: 60})
	rt.Says(t, err, "Options.TTL is 60ns")

	counters := open(t, conn, counter.Options{})
	_, _, err = counters.Take(t.Context(), "k", -1)
	rt.Says(t, err, `counter "TestBadInput": key "k": cannot take -1`)
	_, err = counters.Buffer(counter.BufferOptions{Interval: -time.Second})
	rt.Says(t, err, "BufferOptions.Interval is -1s")
}
