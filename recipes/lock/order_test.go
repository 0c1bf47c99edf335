package lock_test

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/tiercache/tiercache/driver"
	"github.com/tiercache/tiercache/internal/test/redistest"
	rt "github.com/tiercache/tiercache/recipes/internal/recipetest"
	"github.com/tiercache/tiercache/recipes/lock"
)

func TestOrder(t *testing.T) {
	t.Parallel()
	rt.Suite{
		"Arrival": testArrivalOrder, "HolderGoesToTheBack": testHolderGoesToTheBack,
		"TryWaitsItsTurn": testTryWaitsItsTurn, "GivingUp": testGivingUp, "FrontLeavesAFreeLock": testFrontLeavesAFreeLock,
		"LastWaiterLeaves": testLastWaiterLeaves, "GrantToNobody": testGrantToNobody,
	}.Run(t)
}

// A line is the waiters for the key "k". Each notes its number while it has the lock.
type line struct {
	t      *testing.T
	served chan int
	joined int
}

func newLine(t *testing.T) *line { return &line{t: t, served: make(chan int, 1000)} }

// join adds a waiter in p, and returns once Redis has heard of it.
func (l *line) join(ctx context.Context, p *process) <-chan error {
	l.t.Helper()
	number, before, outcome := l.joined, p.Queued("k"), make(chan error, 1)
	l.joined++
	go func() {
		held, err := p.Lock(ctx, "k")
		if err == nil {
			l.served <- number
			err = held.Unlock()
		}
		outcome <- err
	}()
	redistest.Eventually(l.t, rt.WaitTimeout, "the waiter has a ticket", func() bool { return p.Queued("k") > before })
	return outcome
}

func (l *line) wantServed(want ...int) {
	l.t.Helper()
	var got []int
	for range want {
		got = append(got, receive(l.t, l.served))
	}
	rt.Equal(l.t, got, want)
}

func (l *line) wantAllServed() {
	l.t.Helper()
	want := make([]int, l.joined)
	for i := range want {
		want[i] = i
	}
	l.wantServed(want...)
}

// stall holds back p's commands. Each is announced on the channel, unless one already is.
func (p *process) stall() (stalled <-chan struct{}, resume func()) {
	announced, resumed := make(chan struct{}, 1), make(chan struct{})
	p.Set(func(send func() driver.Reply) driver.Reply {
		select {
		case announced <- struct{}{}:
		default:
		}
		<-resumed
		return send()
	})
	return announced, func() { close(resumed) }
}

func testArrivalOrder(t *testing.T, conn driver.Conn) {
	a, b, c := start(t, conn, long), start(t, conn, long), start(t, conn, long)
	held, line := a.take("k"), newLine(t)
	for _, p := range []*process{b, b, c, a, b, c, c, c, a, a, b} {
		line.join(t.Context(), p)
	}
	rt.Must(t, held.Unlock())
	line.wantAllServed()
}

func TestOrderWhereScriptsMayNotCallTime(t *testing.T) {
	t.Parallel()
	_, conn := rt.Standalone(t)
	testArrivalOrder(t, redistest.Service{Barred: []string{"TIME"}}.Before(conn))
}

// The waiter's process is as far from Redis as can be: its attempt comes after the holder's.
func testHolderGoesToTheBack(t *testing.T, conn driver.Conn) {
	near, far := start(t, conn, long), start(t, conn, long)
	held, line := near.take("k"), newLine(t)
	line.join(t.Context(), far)
	_, resume := far.stall()
	rt.Must(t, held.Unlock())
	line.join(t.Context(), near)
	resume()
	line.wantAllServed()
}

func testTryWaitsItsTurn(t *testing.T, conn driver.Conn) {
	a, b := start(t, conn, long), start(t, conn, long)
	held, line := a.take("k"), newLine(t)
	outcome := line.join(t.Context(), b)
	_, resume := b.stall()
	rt.Must(t, held.Unlock())
	rt.Is(t, a.try("k"), lock.ErrHeld)
	resume()
	rt.Must(t, receive(t, outcome))
	a.take("k")
}

func TestTryWaitsForAWaiterThatRedisHasNotHeardOf(t *testing.T) {
	p := start(t, rt.Embedded(t), long)
	stalled, resume := p.stall()
	outcome := p.wait(t.Context(), "k")
	receive(t, stalled)
	p.Set(nil)
	rt.Is(t, p.try("k"), lock.ErrHeld)
	resume()
	rt.Must(t, receive(t, outcome))
}

// A process's later waiter does not inherit the place of one that gives up.
func testGivingUp(t *testing.T, conn driver.Conn) {
	a, b, c := start(t, conn, long), start(t, conn, long), start(t, conn, long)
	held, line := a.take("k"), newLine(t)
	ctx, giveUp := context.WithCancel(t.Context())
	first := line.join(ctx, b)
	line.join(t.Context(), c)
	line.join(t.Context(), b)

	_, resume := b.stall()
	giveUp()
	rt.Is(t, receive(t, first), context.Canceled)
	rt.Must(t, held.Unlock())
	resume()
	line.wantServed(1, 2)
}

// The release wakes only the process at the front, which must pass that on as it leaves.
func testFrontLeavesAFreeLock(t *testing.T, conn driver.Conn) {
	a, b, c := start(t, conn, long), start(t, conn, long), start(t, conn, long)
	b.beforeSubscribe = func() error { // so that b does not hear of the release
		<-t.Context().Done()
		return t.Context().Err()
	}
	held, line := a.take("k"), newLine(t)
	ctx, giveUp := context.WithCancel(t.Context())
	first := line.join(ctx, b)
	line.join(t.Context(), c)
	c.asleep()
	rt.Must(t, held.Unlock())
	giveUp()
	rt.Is(t, receive(t, first), context.Canceled)
	line.wantServed(1)
}

func testLastWaiterLeaves(t *testing.T, conn driver.Conn) {
	a, b := start(t, conn, long), start(t, conn, long)
	held, line := a.take("k"), newLine(t)
	ctx, giveUp := context.WithCancel(t.Context())
	outcome := line.join(ctx, b)
	giveUp()
	rt.Is(t, receive(t, outcome), context.Canceled)
	rt.Must(t, held.Unlock())
	held = a.take("k")

	line.join(t.Context(), b)
	b.Close()
	rt.Must(t, held.Unlock())
	a.take("k")
}

// The waiter gives up while the call that is granted the lock is under way.
func testGrantToNobody(t *testing.T, conn driver.Conn) {
	a, b, c := start(t, conn, long), start(t, conn, long), start(t, conn, long)
	held, line := a.take("k"), newLine(t)
	ctx, giveUp := context.WithCancel(t.Context())
	first := line.join(ctx, b)
	b.asleep() // so that no earlier call can be the one that is granted
	line.join(t.Context(), c)
	line.join(t.Context(), b)

	stalled, resume := b.stall()
	rt.Must(t, held.Unlock())
	receive(t, stalled)
	giveUp()
	rt.Is(t, receive(t, first), context.Canceled)
	resume()
	line.wantServed(1, 2)
}

// expireEntries makes the first n entries of a queue look as if nobody had refreshed them.
func expireEntries(t *testing.T, server *redistest.Server, n int) {
	t.Helper()
	for i := range n {
		rt.Must(t, server.Do("SETRANGE", queueKey(t), 17+51*i+34, "0000000000000001").Err())
	}
}

func queueKey(t *testing.T) string { return "tc::lock:{" + t.Name() + ":k}:queue" }

func TestReleaseSkipsDeadProcesses(t *testing.T) {
	t.Parallel()
	server, conn := rt.Standalone(t)
	a, live := start(t, conn, long), start(t, conn, long)
	held, line := a.take("k"), newLine(t)
	for range 2 {
		dead := start(t, conn, long)
		line.join(t.Context(), dead)
		dead.asleep()
		line.join(t.Context(), dead)
		_, resume := dead.stall()
		defer resume()
	}
	line.join(t.Context(), live)
	live.asleep()
	expireEntries(t, server, 2)
	rt.Must(t, held.Unlock())
	line.wantServed(4)
}

// Nothing but the expiry of the dead process's entry can wake the live one.
func TestWaiterDiesAtTheFront(t *testing.T) {
	t.Parallel()
	_, conn := rt.Standalone(t)
	a, dead, live := start(t, conn, long), start(t, conn, long), start(t, conn, long)
	dead.SetEntryTTL(short)
	held, line := a.take("k"), newLine(t)
	line.join(t.Context(), dead)
	stalled, resume := dead.stall()
	defer resume()
	receive(t, stalled) // Its calls do not overlap, so no other is under way.
	rt.Must(t, held.Unlock())
	rt.Must(t, receive(t, live.wait(t.Context(), "k")))
}

func TestLostQueueIsRebuiltInOrder(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string][]string{
		"evicted":    nil,
		"garbage":    {"SET", "not a queue"},
		"wrong type": {"ZADD", "1", "x"},
	} {
		t.Run(name, func(t *testing.T) {
			server, conn := rt.Standalone(t)
			a, b, c := start(t, conn, long), start(t, conn, long), start(t, conn, long)
			held, line := a.take("k"), newLine(t)
			for _, p := range []*process{b, c, b} {
				line.join(t.Context(), p)
				p.asleep() // so that no call rebuilds the queue before it is damaged
			}
			rt.Must(t, server.Do("DEL", queueKey(t)).Err())
			if damage != nil {
				command := []any{damage[0], queueKey(t)}
				for _, arg := range damage[1:] {
					command = append(command, arg)
				}
				rt.Must(t, server.Do(command...).Err())
			}
			rt.Is(t, a.try("k"), lock.ErrHeld)

			// An arrival makes its process call Redis, as its next refresh would.
			line.join(t.Context(), c)
			line.join(t.Context(), b)
			rt.Must(t, held.Unlock())
			line.wantAllServed()
		})
	}
}

func TestWaiterRefreshesItsEntry(t *testing.T) {
	t.Parallel()
	server, conn := rt.Standalone(t)
	a, b := start(t, conn, long), start(t, conn, long)
	b.SetEntryTTL(short)
	a.take("k")
	newLine(t).join(t.Context(), b)
	b.asleep()
	rt.Must(t, server.Do("DEL", queueKey(t)).Err())
	redistest.Eventually(t, rt.WaitTimeout, "the entry is back", func() bool { return server.Do("GET", queueKey(t)).Err() == nil })
}

func TestReleaseWakesOneProcess(t *testing.T) {
	t.Parallel()
	const waiters = 100
	_, conn := rt.Standalone(t)
	var processes []*process
	for range 10 {
		processes = append(processes, start(t, conn, long))
	}
	held, line := start(t, conn, long).take("k"), newLine(t)
	for i := range waiters {
		line.join(t.Context(), processes[i%len(processes)])
	}
	rt.Must(t, held.Unlock())
	line.wantAllServed()

	var sent int64
	for _, p := range processes {
		sent += p.commands.Load()
	}
	// A waiter joins, takes the lock and releases it. A process also calls as it subscribes.
	if most := int64(3*waiters + 2*len(processes)); sent > most {
		t.Errorf("%d waiters sent %d commands, want at most %d", waiters, sent, most)
	}
}

func TestQueueStored(t *testing.T) {
	const key, channel = "shop::lock:{TestQueueStored:%7Bk%7D}", "shop::lock:TestQueueStored"
	server, conn := rt.Standalone(t)
	p, err := lock.Open(t.Context(), conn, t.Name(), lock.Options{Prefix: "shop", Lease: long, RedisTimeout: rt.WaitTimeout})
	rt.Must(t, err)
	defer p.Close()
	held, err := p.Lock(t.Context(), "{k}")
	rt.Must(t, err)
	rt.Equal(t, server.Do("EXISTS", key+":queue").Val(), any(int64(0)))

	// Another process waits. Its ticket is from a clock that has since been set back.
	const other = "9000000000000001 00000000000000ab 9000000000000000\n"
	rt.Must(t, server.Do("SET", key+":queue", "9000000000000001\n"+other, "PX", long.Milliseconds()).Err())
	messages := make(chan driver.Message, 2)
	sub, err := conn.Subscribe(t.Context(), key, []string{channel, channel + ":00000000000000ab"}, func(m driver.Message) { messages <- m })
	rt.Must(t, err)
	defer sub.Close()

	ctx, leave := context.WithCancel(t.Context())
	outcome, before := make(chan error, 1), time.Now()
	go func() {
		_, err := p.Lock(ctx, "{k}")
		outcome <- err
	}()
	redistest.Eventually(t, rt.WaitTimeout, "the waiter has a ticket", func() bool { return p.Queued("{k}") == 1 })
	stored := fmt.Sprint(server.Do("GET", key+":queue").Val())
	match := regexp.MustCompile(`^90{11}\d{4}\n` + other + `9000000000000002 [0-9a-f]{16} (\d{16})\n$`).FindStringSubmatch(stored)
	if match == nil {
		t.Fatalf("the queue is %q", stored)
	}
	micros, err := strconv.ParseInt(match[1], 10, 64)
	rt.Must(t, err)
	if written := time.UnixMicro(micros).Add(-3 * time.Second); written.Before(before.Truncate(time.Microsecond)) || written.After(time.Now()) {
		t.Errorf("the entry expires at %v, want 3s after it was written", time.UnixMicro(micros))
	}
	rt.Lasts(t, server, key+":queue", long)
	leave()
	rt.Is(t, receive(t, outcome), context.Canceled)

	rt.Must(t, held.Unlock())
	rt.Must(t, sub.Ping(t.Context()))
	rt.Equal(t, receive(t, messages), driver.Message{Channel: channel + ":00000000000000ab", Payload: key})
	rt.Equal(t, len(messages), 0)
}

func TestQueueExpires(t *testing.T) {
	server, conn := rt.Standalone(t)
	a, b := start(t, conn, long), start(t, conn, long)
	held, line := a.take("k"), newLine(t)
	outcome := line.join(t.Context(), b)
	rt.Must(t, held.Unlock())
	rt.Must(t, receive(t, outcome))
	rt.Lasts(t, server, queueKey(t), long)
	rt.Equal(t, server.Do("STRLEN", queueKey(t)).Val(), any(int64(17)))
}

// The queue must work under any ACL that is enough for the lock itself.
func TestQueueNeedsNoFurtherCommands(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	rt.Must(t, server.Do("ACL", "SETUSER", "locks", "on", ">password", "~tc::*", "resetchannels", "&tc::lock:*",
		"+eval", "+evalsha", "+time", "+get", "+set", "+pttl", "+publish", "+subscribe", "+ping",
		"+hset", "+hmget", "+hdel", "+pexpire").Err())
	target := server.Target()
	target.Username, target.Password = "locks", "password"
	testArrivalOrder(t, redistest.GoRedis().Dial(t, target))
}
