package compat

import (
	"slices"
	"strconv"
	"testing"

	"github.com/tiercache/tiercache/internal/test/redistest"
)

func TestLock(t *testing.T) {
	eachWayRound(t, func(t *testing.T, f fleet) {
		a, b := f.startBoth()
		first := a.ask("lock")
		b.want("try-lock", "ErrHeld")

		waiter := b.begin("lock")
		redistest.Eventually(t, timeout, "the waiter subscribes", func() bool {
			channels, _ := f.redis.Do("PUBSUB", "CHANNELS", "tc::lock:*").StringSlice()
			return len(channels) > 0
		})
		// The waiter tries once more as its subscription starts. Let that try
		// fail too, so that only the release's message can wake it.
		b.want("try-lock", "ErrHeld")
		a.do("unlock")
		second := waiter()
		a.want("try-lock", "ErrHeld")

		if parseToken(t, second) <= parseToken(t, first) {
			t.Errorf("the fencing tokens are %s and then %s", first, second)
		}
	})
}

// Waiters of both builds wait at once, behind a holder of either. Each holder must wake
// the rest, although one build does not know the queue.
func TestLockWithWaitersOfBothBuilds(t *testing.T) {
	eachWayRound(t, func(t *testing.T, f fleet) {
		const key = "tc::lock:{jobs:k}"
		holder := f.start(f.a, rareHeartbeat)
		last := parseToken(t, holder.ask("lock"))

		waiters := []peer{f.start(f.b, rareHeartbeat), f.start(f.a, rareHeartbeat), f.start(f.b, rareHeartbeat)}
		for _, w := range waiters {
			w.do("lock-in-background")
		}
		redistest.Eventually(t, timeout, "the waiters subscribe", func() bool {
			reply, _ := f.redis.Do("PUBSUB", "NUMSUB", "tc::lock:jobs").Slice()
			return len(reply) == 2 && reply[1] == int64(len(waiters))
		})
		if err := f.redis.Do("GET", key+":queue").Err(); err != nil {
			t.Fatalf("the queue: %v", err)
		}

		for len(waiters) > 0 {
			holder.do("unlock")
			next := -1
			redistest.Eventually(t, timeout, "a waiter gets the lock", func() bool {
				next = slices.IndexFunc(waiters, func(w peer) bool { return w.ask("lock-token") != "0" })
				return next >= 0
			})
			holder.want("try-lock", "ErrHeld")
			holder = waiters[next]
			waiters = slices.Delete(waiters, next, next+1)
			for _, w := range waiters {
				w.want("lock-token", "0")
			}
			token := parseToken(t, holder.ask("lock-token"))
			if token <= last {
				t.Errorf("the fencing tokens are %d and then %d", last, token)
			}
			last = token
		}
	})
}

// A holder wakes a waiter of the other build only if that waiter has asked it to.
func TestLockWaiterAsksToBeWoken(t *testing.T) {
	eachWayRound(t, func(t *testing.T, f fleet) {
		a, b := f.startBoth()
		a.ask("lock")
		b.do("lock-in-background")
		redistest.Eventually(t, timeout, "the lock is marked as awaited", func() bool {
			return f.redis.Do("HGET", "tc::lock:{jobs:k}", "awaited").Val() == "1"
		})
	})
}

func parseToken(t *testing.T, text string) int64 {
	t.Helper()
	token, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		t.Fatal(err)
	}
	return token
}

func TestCounter(t *testing.T) {
	eachWayRound(t, func(_ *testing.T, f fleet) {
		a, b := f.startBoth()
		a.do("counter-set 10")
		b.want("counter-add 5", "15")
		a.want("counter-take 12", "3 true")
		b.want("counter-take 4", "3 false")
		a.do("counter-delete")
		b.want("counter-get", "0")
	})
}

func TestLeaderboard(t *testing.T) {
	eachWayRound(t, func(_ *testing.T, f fleet) {
		a, b := f.startBoth()
		a.want("board-add ann 2.5", "2.5")
		a.want("board-add bob 3", "3")
		b.want("board-add ann 1", "3.5")
		b.want("board-top", "[1:ann=3.5 2:bob=3]")
		b.do("board-remove ann")
		a.want("board-top", "[1:bob=3]")
	})
}

// The peers allow two codes for a key, and two attempts at each.
func TestOneTimeCodes(t *testing.T) {
	eachWayRound(t, func(_ *testing.T, f fleet) {
		a, b := f.startBoth()
		code := a.ask("code-issue")
		b.do("code-verify " + code)
		a.want("code-verify "+code, "ErrInvalid")

		code = b.ask("code-issue")
		wrong := "000000"
		if code == wrong {
			wrong = "000001"
		}
		a.want("code-verify "+wrong, "ErrInvalid")
		b.want("code-verify "+wrong, "ErrInvalid")
		a.want("code-verify "+code, "ErrTooMany")
		a.want("code-issue", "ErrTooMany")
	})
}
