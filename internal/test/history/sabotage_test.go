//go:build unix

package history_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tiercache/tiercache/driver"
	"github.com/tiercache/tiercache/internal/test/history"
	"github.com/tiercache/tiercache/internal/test/redistest"
)

// TestCheckerCatches takes one rule at a time out of the protocol, on the way
// to Redis, and expects the same workload and judge to notice.
func TestCheckerCatches(t *testing.T) {
	tests := []struct {
		name   string
		tamper tampering
		clause history.Clause
	}{
		{"a fill without its lease", rewrite("if not state then return SUPERSEDED end", ""), 2},
		{"a delete that does not publish", rewrite("return redis.call('PUBLISH', bus, invalidation)", "return 0"), 2},
		{"a delete that only publishes", rewrite("redis.call('DEL', KEYS[1])\nreturn redis.call('PUBLISH'", "return redis.call('PUBLISH'"), 1},
		{"an Update that loses and does not delete", rewrite("else\nredis.call('DEL', key)\nend\nredis.call('PUBLISH'", "end\nredis.call('PUBLISH'"), 1},
		{"a subscription that swallows messages", func(conn driver.Conn) driver.Conn { return deaf{conn} }, 2},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			r := sabotage(t, tt.tamper)
			r.await("a breach of the promise", func() bool {
				return r.breached(func(b history.Breach) bool { return b.Clause == tt.clause })
			})
		})
	}
}

// Each leaves Clear and the other kind of tag alone.
func TestCheckerCatchesABrokenTag(t *testing.T) {
	const numbering = "local number = math.max(last + 1, known + 1, now)"
	tests := []struct {
		name, tag, lua, op string
		clause             history.Clause
	}{
		{"a key's tag that gets an old number", "row:", "number = 1", opRowTag, 1},
		{"a value's tag that only its writer hears of", "owner:", "return {identity, last + 1, 0}", opOwnerTag, 2},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			r := sabotage(t, rewrite(numbering, fmt.Sprintf("%s if tag:find('^t:%s') then %s end", numbering, tt.tag, tt.lua)))
			r.await("a breach of the promise", func() bool {
				return r.breached(func(b history.Breach) bool { return b.Clause == tt.clause && b.Write.Op == tt.op })
			})
		})
	}
}

// The filter store passes its last filter off as good for every ticket, so a node
// that has lost its subscription forgets the rows that were inserted since.
func TestCheckerCatchesABrokenGuard(t *testing.T) {
	r := sabotage(t, rewrite("number('covers'), text('manifest')",
		"number(text('manifest') ~= '' and number('offerUntil') > now and 'asked' or 'covers'), text('manifest')"))
	r.await("an inserted row is hidden", func() bool {
		time.Sleep(maxStaleness * 3 / 2)
		r.killSubscriptions()
		return r.breached(func(b history.Breach) bool {
			return tables[b.Read.Key.Table].guarded() && !Row{Key: b.Read.Key, Version: b.Read.Version}.exists()
		})
	})
}

// The blocklist names another caller than the one that was meant.
func TestCheckerCatchesAWrongBlock(t *testing.T) {
	r := sabotage(t, rewrite("now + duration), target)", "now + duration), (target:gsub('%d+', function(n) return n + 8 end)))"))
	r.await("an innocent caller is refused", func() bool {
		return slices.ContainsFunc(r.ledger.Rule(0).Failures, func(err error) bool { return errors.Is(err, errNeverBlocked) })
	})
}

// Each makes a node take a narrow link for an outage. The node has no other work, so
// that even a starved machine answers its pings in time now and then.
func TestCheckerCatchesANeedlessLoad(t *testing.T) {
	tests := []struct {
		name   string
		tamper tampering
	}{
		{"a slow call that opens the breaker", func(conn driver.Conn) driver.Conn { return &impatient{Conn: conn} }},
		{"probes and heartbeats that wait behind reads", func(conn driver.Conn) driver.Conn { return &oneAtATime{Conn: conn} }},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			r, server := newSabotagedRun(t, tt.tamper)
			r.join(r.withNetwork(specs[0].at(server.Target())))
			r.members[0].stopWork()
			for r.now() < 30*time.Second {
				if narrowLink(r); len(r.trials) == 0 {
					continue
				}
				switch trial := r.trials[len(r.trials)-1]; {
				case trial.Needless() > 0 && trial.Down > 0:
					return
				case trial.RedisAnswered(), trial.FailedOver, trial.SlowestPing == history.Never:
					t.Fatalf("not caught: %v", trial)
				}
			}
			t.Skipf("the machine is too busy to answer pings in time: %v", r.trials)
		})
	}
}

// sabotage starts a parallel test's run, with every node tampered with.
func sabotage(t *testing.T, tamper tampering) *run {
	r, server := newSabotagedRun(t, tamper)
	for _, s := range specs {
		s.Child = false
		r.join(s.at(server.Target()))
	}
	return r
}

func newSabotagedRun(t *testing.T, tamper tampering) (*run, *redistest.Server) {
	t.Parallel()
	server := redistest.Start(t)
	r := newRun(t, rand.New(rand.NewPCG(*seedFlag, 0)))
	r.tamper, r.jobs, r.servers = tamper, ordinaryJobs, []*redistest.Server{server}
	return r, server
}

func (r *run) breached(match func(history.Breach) bool) bool {
	return slices.ContainsFunc(r.ledger.Rule(0).Breaches, match)
}

// rewrite edits the scripts that hold old. Redis never learns the original, so
// each EVALSHA of it fails, and the node sends its text again.
func rewrite(old, replacement string) tampering {
	return func(conn driver.Conn) driver.Conn { return rewriter{conn, strings.NewReplacer(old, replacement)} }
}

type rewriter struct {
	driver.Conn
	edit *strings.Replacer
}

func (r rewriter) Do(ctx context.Context, commands []driver.Command) []driver.Reply {
	commands = slices.Clone(commands)
	for i, c := range commands {
		if c.Args[0] == "EVAL" {
			commands[i].Args = slices.Concat([]string{"EVAL", r.edit.Replace(c.Args[1])}, c.Args[2:])
		}
	}
	return r.Conn.Do(ctx, commands)
}

// deaf hears its heartbeats, and nothing on the bus.
type deaf struct{ driver.Conn }

func (d deaf) Subscribe(ctx context.Context, key string, channels []string, deliver func(driver.Message)) (driver.Subscription, error) {
	return d.Conn.Subscribe(ctx, key, channels, func(m driver.Message) {
		if m.Channel != prefix.Bus() {
			deliver(m)
		}
	})
}

// impatient fails every call while one has taken longer than RedisTimeout, whatever
// Redis has answered meanwhile.
type impatient struct {
	driver.Conn
	overdue atomic.Int64
}

func (c *impatient) Do(ctx context.Context, commands []driver.Command) []driver.Reply {
	timer := time.AfterFunc(redisTimeout, func() { c.overdue.Add(1) })
	defer func() {
		if !timer.Stop() {
			c.overdue.Add(-1)
		}
	}()
	if c.overdue.Load() == 0 {
		if replies := c.Conn.Do(ctx, commands); c.overdue.Load() == 0 {
			return replies
		}
	}
	return slices.Repeat([]driver.Reply{{Err: errors.New("a call is overdue")}}, len(commands))
}

// oneAtATime has each call wait for the one before it.
type oneAtATime struct {
	driver.Conn
	mu sync.Mutex
}

func (c *oneAtATime) Do(ctx context.Context, commands []driver.Command) []driver.Reply {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.Conn.Do(ctx, commands)
}
