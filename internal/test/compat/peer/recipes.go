package main

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tiercache/tiercache/recipes/counter"
	"github.com/tiercache/tiercache/recipes/leaderboard"
	"github.com/tiercache/tiercache/recipes/lock"
	"github.com/tiercache/tiercache/recipes/onetime"
)

// recipeKey is the one key that each recipe is used with.
const recipeKey = "k"

func init() {
	addLockCommands()
	addCounterCommands()
	addLeaderboardCommands()
	addCodeCommands()
}

func addLockCommands() {
	locks := sync.OnceValue(func() *lock.Locks {
		// With so long a lease, only the holder's message can wake a waiter in time.
		return must(lock.Open(context.Background(), conn, "jobs", lock.Options{Lease: time.Hour, RedisTimeout: redisTimeout}))
	})
	var held atomic.Pointer[lock.Lock]
	token := func(l *lock.Lock, err error) (any, error) {
		if err != nil {
			return nil, err
		}
		held.Store(l)
		return l.Token(), nil
	}
	commands["lock"] = func(ctx context.Context, _ []string) (any, error) { return token(locks().Lock(ctx, recipeKey)) }
	commands["try-lock"] = func(ctx context.Context, _ []string) (any, error) { return token(locks().TryLock(ctx, recipeKey)) }
	commands["unlock"] = func(context.Context, []string) (any, error) { return nil, held.Swap(nil).Unlock() }
	commands["lock-in-background"] = func(context.Context, []string) (any, error) {
		go func() { held.Store(must(locks().Lock(context.Background(), recipeKey))) }()
		return nil, nil
	}
	// lock-token gives 0 unless the lock is held.
	commands["lock-token"] = func(context.Context, []string) (any, error) {
		if l := held.Load(); l != nil {
			return l.Token(), nil
		}
		return 0, nil
	}
}

func addCounterCommands() {
	counters := sync.OnceValue(func() *counter.Counters {
		return must(counter.Open(context.Background(), conn, "stock", counter.Options{TTL: time.Hour, RedisTimeout: redisTimeout}))
	})
	commands["counter-get"] = func(ctx context.Context, _ []string) (any, error) { return counters().Get(ctx, recipeKey) }
	commands["counter-set"] = func(ctx context.Context, args []string) (any, error) {
		return nil, counters().Set(ctx, recipeKey, integer(args[0]))
	}
	commands["counter-add"] = func(ctx context.Context, args []string) (any, error) {
		return counters().Add(ctx, recipeKey, integer(args[0]))
	}
	commands["counter-take"] = func(ctx context.Context, args []string) (any, error) {
		left, taken, err := counters().Take(ctx, recipeKey, integer(args[0]))
		return fmt.Sprint(left, taken), err
	}
	commands["counter-delete"] = func(ctx context.Context, _ []string) (any, error) {
		return nil, counters().Delete(ctx, recipeKey)
	}
}

func addLeaderboardCommands() {
	boards := sync.OnceValue(func() *leaderboard.Boards {
		return must(leaderboard.Open(context.Background(), conn, "likes", leaderboard.Options{TTL: time.Hour, RedisTimeout: redisTimeout}))
	})
	// board-add MEMBER DELTA
	commands["board-add"] = func(ctx context.Context, args []string) (any, error) {
		return boards().Add(ctx, recipeKey, args[0], must(strconv.ParseFloat(args[1], 64)))
	}
	commands["board-remove"] = func(ctx context.Context, args []string) (any, error) {
		return nil, boards().Remove(ctx, recipeKey, args[0])
	}
	commands["board-top"] = func(ctx context.Context, _ []string) (any, error) {
		entries, err := boards().Top(ctx, recipeKey, 10)
		lines := []string{}
		for _, e := range entries {
			lines = append(lines, fmt.Sprintf("%d:%s=%v", e.Rank, e.Member, e.Score))
		}
		return lines, err
	}
}

func addCodeCommands() {
	codes := sync.OnceValue(func() *onetime.Codes {
		return must(onetime.Open(context.Background(), conn, "sign-in", onetime.Options{
			Secret: bytes.Repeat([]byte("s"), 32), MaxAttempts: 2, MaxIssues: 2, RedisTimeout: redisTimeout,
		}))
	})
	commands["code-issue"] = func(ctx context.Context, _ []string) (any, error) { return codes().Issue(ctx, recipeKey) }
	commands["code-verify"] = func(ctx context.Context, args []string) (any, error) {
		return nil, codes().Verify(ctx, recipeKey, args[0])
	}
}
