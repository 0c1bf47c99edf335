package lock_test

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tiercache/tiercache/driver"
	"github.com/tiercache/tiercache/internal/test/redistest"
	rt "github.com/tiercache/tiercache/recipes/internal/recipetest"
	"github.com/tiercache/tiercache/recipes/lock"
)

func TestEverywhere(t *testing.T) {
	t.Parallel()
	rt.Suite{
		"Try": testTry, "Exclusion": testExclusion, "LateAcquire": testLateAcquire, "LostGrant": testLostGrant,
		"Woken": testWoken, "ReleaseBeforeSubscribe": testReleaseBeforeSubscribe,
		"ReleaseBeforeSleep": testReleaseBeforeSleep, "WaiterLeaves": testWaiterLeaves, "Close": testClose,
	}.Run(t)
}

// TestLeases has the tests that wait on the clock.
func TestLeases(t *testing.T) {
	t.Parallel()
	rt.Suite{
		"Renewed": testRenewed, "StoppedHolder": testStoppedHolder, "UnlockOvertakesRenewal": testUnlockOvertakesRenewal,
	}.RunSideBySide(t)
}

func testTry(t *testing.T, conn driver.Conn) {
	type label struct{}
	a, b := start(t, conn, long), start(t, conn, long)
	ctx, cancel := context.WithCancel(context.WithValue(t.Context(), label{}, "kept"))
	first, err := a.TryLock(ctx, "k")
	rt.Must(t, err)
	cancel()
	rt.Is(t, first.Context().Err(), nil)
	rt.Equal(t, first.Context().Value(label{}), "kept")

	rt.Is(t, a.try("k"), lock.ErrHeld)
	rt.Is(t, b.try("k"), lock.ErrHeld)
	rt.Is(t, b.try("other"), nil)
	rt.Must(t, first.Unlock())
	rt.Is(t, context.Cause(first.Context()), context.Canceled)

	_, err = b.TryLock(ctx, "k")
	rt.Is(t, err, context.Canceled)
	b.take("k")
	rt.Must(t, first.Unlock())
	rt.Is(t, a.try("k"), lock.ErrHeld)
}

func testExclusion(t *testing.T, conn driver.Conn) {
	var inside, lastToken atomic.Int64
	var workers sync.WaitGroup
	ctx, cancel := context.WithTimeout(t.Context(), rt.WaitTimeout)
	defer cancel()
	processes := []*process{start(t, conn, long), start(t, conn, long), start(t, conn, long)}
	for i := range 45 {
		workers.Go(func() {
			held, err := processes[i%3].Lock(ctx, "k")
			if err != nil {
				t.Error(err)
				return
			}
			rt.Equal(t, inside.Add(1), 1)
			rt.Is(t, processes[0].try("k"), lock.ErrHeld)
			if last := lastToken.Swap(held.Token()); last >= held.Token() {
				t.Errorf("token %d came after %d", held.Token(), last)
			}
			inside.Add(-1)
			rt.Is(t, held.Unlock(), nil)
		})
	}
	workers.Wait()
}

func testLateAcquire(t *testing.T, conn driver.Conn) {
	p := start(t, conn, long)
	captured := make(chan func() driver.Reply, 1)
	p.Once(func(send func() driver.Reply) driver.Reply {
		captured <- send
		return send()
	})
	rt.Must(t, p.take("k").Unlock())
	rt.Must(t, (<-captured)().Err)
	p.take("k")
}

func testLostGrant(t *testing.T, conn driver.Conn) {
	a, b := start(t, conn, long), start(t, conn, long)
	a.Once(rt.LoseReply)
	rt.Is(t, a.try("k"), rt.ErrNoAnswer)
	rt.Must(t, receive(t, b.wait(t.Context(), "k")))
}

func testClose(t *testing.T, conn driver.Conn) {
	a, b := start(t, conn, long), start(t, conn, long)
	held := a.take("k")
	a.commands.Store(0)
	first, second := a.wait(t.Context(), "k"), a.wait(t.Context(), "k")
	a.asleep()
	a.Close()
	rt.Says(t, receive(t, first), "closed")
	rt.Says(t, receive(t, second), "closed")
	rt.Says(t, context.Cause(held.Context()), "closed")
	rt.Says(t, a.try("other"), "closed")

	rt.Is(t, b.try("k"), lock.ErrHeld)
	rt.Must(t, held.Unlock())
	b.take("k")
}

func testRenewed(t *testing.T, conn driver.Conn) {
	a, b := start(t, conn, short), start(t, conn, short)
	held := a.take("k")
	a.Once(rt.Drop)
	ctx, cancel := context.WithTimeout(t.Context(), short*3/2)
	defer cancel()
	rt.Is(t, receive(t, b.wait(ctx, "k")), context.DeadlineExceeded)
	rt.Is(t, held.Context().Err(), nil)
	rt.Must(t, held.Unlock())
}

func testStoppedHolder(t *testing.T, conn driver.Conn) {
	a, b := start(t, conn, short), start(t, conn, long)
	stopped := a.take("k")
	resume := make(chan struct{})
	a.Set(func(send func() driver.Reply) driver.Reply {
		<-resume
		return send()
	})

	ctx, cancel := context.WithTimeout(t.Context(), rt.WaitTimeout)
	defer cancel()
	next, err := b.Lock(ctx, "k")
	close(resume)
	rt.Must(t, err)
	receive(t, stopped.Context().Done())
	rt.Is(t, context.Cause(stopped.Context()), lock.ErrLost)
	rt.Is(t, stopped.Unlock(), lock.ErrLost)
	rt.Is(t, a.try("k"), lock.ErrHeld)
	if stopped.Token() >= next.Token() {
		t.Errorf("token %d came after %d", next.Token(), stopped.Token())
	}
	rt.Must(t, next.Unlock())
}

func testUnlockOvertakesRenewal(t *testing.T, conn driver.Conn) {
	a, b := start(t, conn, short), start(t, conn, long)
	held := a.take("k")
	redistest.Eventually(t, rt.WaitTimeout, "Redis has the renewal's script", func() bool { return a.commands.Load() >= 3 })
	renewal, unlocked := make(chan func() driver.Reply, 1), make(chan struct{})
	a.Once(func(send func() driver.Reply) driver.Reply {
		renewal <- send
		<-unlocked
		return driver.Reply{Err: driver.ServerError("ERR held back")} // with no answer, the link would send it again
	})
	arrive := receive(t, renewal)
	rt.Is(t, held.Unlock(), nil)
	close(unlocked)
	rt.Must(t, arrive().Err)
	b.take("k")

	a.Set(func(send func() driver.Reply) driver.Reply {
		t.Error("a command was sent after Unlock")
		return send()
	})
	time.Sleep(short / 2) // two renewals
}

// slowRedis gives every script the same result, after a delay.
type slowRedis struct {
	driver.Conn
	delay  time.Duration
	grants atomic.Int64 // how many commands are answered
}

func (*slowRedis) Check(context.Context) error { return nil }
func (*slowRedis) Cluster() bool               { return false }

func (r *slowRedis) Do(ctx context.Context, _ []driver.Command) []driver.Reply {
	if r.grants.Add(-1) < 0 {
		<-ctx.Done()
		return []driver.Reply{{Err: ctx.Err()}}
	}
	time.Sleep(r.delay)
	return []driver.Reply{{Array: []driver.Reply{{Int: 1}, {Text: "1"}}}}
}

// Redis may have started the lease as soon as the command was sent, so a slow
// answer must not move the end.
func TestContextEndsBeforeTheLeaseCouldLapse(t *testing.T) {
	for grants, want := range map[int64]time.Duration{1: 9 * time.Second, 2: 11500 * time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			redis := &slowRedis{delay: 2 * time.Second}
			redis.grants.Store(grants)
			defer time.Sleep(time.Hour) // until the link has given up on its round trips
			locks, err := lock.Open(t.Context(), redis, "n", lock.Options{RedisTimeout: time.Minute})
			rt.Must(t, err)
			defer locks.Close()

			began := time.Now()
			held, err := locks.TryLock(t.Context(), "k")
			rt.Must(t, err)
			<-held.Context().Done()
			rt.Equal(t, time.Since(began), want)
			rt.Is(t, held.Unlock(), lock.ErrLost)
		})
	}
}

func TestSlowGrantIsRenewedInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		redis := new(slowRedis)
		redis.grants.Store(math.MaxInt64)
		tap := &rt.Tap{Conn: redis}
		tap.Once(func(send func() driver.Reply) driver.Reply {
			time.Sleep(7 * time.Second)
			return send()
		})
		locks, err := lock.Open(t.Context(), tap, "n", lock.Options{RedisTimeout: time.Minute})
		rt.Must(t, err)
		defer locks.Close()

		held, err := locks.TryLock(t.Context(), "k")
		rt.Must(t, err)
		time.Sleep(time.Minute)
		rt.Is(t, held.Unlock(), nil)
	})
}

func TestGrantThatComesTooLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		redis := &slowRedis{delay: 9 * time.Second}
		redis.grants.Store(1)
		defer time.Sleep(time.Hour) // until the link has given up on its round trips
		locks, err := lock.Open(t.Context(), redis, "n", lock.Options{RedisTimeout: time.Minute})
		rt.Must(t, err)
		defer locks.Close()
		_, err = locks.TryLock(t.Context(), "k")
		rt.Is(t, err, lock.ErrLost)
	})
}

func TestFlush(t *testing.T) {
	t.Parallel()
	server, conn := rt.Standalone(t)
	a, b := start(t, conn, short), start(t, conn, long)
	renewed, idle := a.take("renewed"), b.take("idle")
	rt.Must(t, server.Do("FLUSHALL").Err())

	for key, old := range map[string]*lock.Lock{"renewed": renewed, "idle": idle} {
		if next := b.take(key); next.Token() <= old.Token() {
			t.Errorf("token %d came after %d", next.Token(), old.Token())
		}
	}
	rt.Is(t, idle.Unlock(), lock.ErrLost)
	receive(t, renewed.Context().Done())
	rt.Is(t, context.Cause(renewed.Context()), lock.ErrLost)
	rt.Is(t, a.try("renewed"), lock.ErrHeld)
	rt.Is(t, a.try("idle"), lock.ErrHeld)
}

func TestStored(t *testing.T) {
	const key = "shop::lock:{TestStored:order+7}"
	server, conn := rt.Standalone(t)
	p := startWith(t, conn, lock.Options{Prefix: "shop", Lease: long, RedisTimeout: rt.WaitTimeout})
	messages := make(chan driver.Message, 2)
	sub, err := conn.Subscribe(t.Context(), key, []string{"shop::lock:TestStored"}, func(m driver.Message) { messages <- m })
	rt.Must(t, err)
	defer sub.Close()

	held := p.take("order 7")
	if age := time.Since(time.UnixMicro(held.Token())); age < 0 || age > rt.WaitTimeout {
		t.Errorf("the token is %v from the time", age)
	}
	token, stored := strconv.FormatInt(held.Token(), 10), rt.Hash(t, server, key)
	rt.Equal(t, stored, map[string]string{"owner": stored["owner"], "token": token, "expires": fmt.Sprint(held.Token() + long.Microseconds())})
	rt.Equal(t, stored["owner"][:2], "q:")
	rt.Lasts(t, server, key, long+time.Minute)

	// A waiter that does not know the queue asks to hear of the release.
	rt.Must(t, server.Do("HSET", key, "awaited", 1).Err())
	rt.Must(t, held.Unlock())
	rt.Equal(t, receive(t, messages).Payload, key)
	rt.Equal(t, rt.Hash(t, server, key), map[string]string{"token": token})
	rt.Lasts(t, server, key, time.Minute)

	// To the next holder, the clock seems to have been set back.
	rt.Must(t, server.Do("HSET", key, "token", "9000000000000001").Err())
	held = p.take("order 7")
	rt.Equal(t, held.Token(), 9000000000000002)

	rt.Must(t, server.Do("CONFIG", "SET", "maxmemory", 1).Err())
	rt.Says(t, p.try("full"), "OOM")
	rt.Must(t, held.Unlock())
	rt.Must(t, sub.Ping(t.Context()))
	rt.Equal(t, len(messages), 0)
}

func TestBadInput(t *testing.T) {
	conn := rt.Embedded(t)
	_, err := lock.Open(t.Context(), conn, "n", lock.Options{Lease: 30})
	rt.Says(t, err, "Options.Lease is 30ns")
	_, err = start(t, conn, long).Lock(t.Context(), strings.Repeat("k", 1025))
	rt.Says(t, err, "the key is 1025 bytes long")
}
