package lock_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tiercache/tiercache/driver"
	"github.com/tiercache/tiercache/internal/test/redistest"
	"github.com/tiercache/tiercache/internal/test/testmode"
	rt "github.com/tiercache/tiercache/recipes/internal/recipetest"
	"github.com/tiercache/tiercache/recipes/lock"
)

func TestMain(m *testing.M) {
	testmode.RaiseParallel(8)
	goleak.VerifyTestMain(m, redistest.ClientGoroutines()...)
}

const (
	// long is a lease whose timers never fire in a test, so a waiter that gets
	// the lock was woken.
	long = time.Hour
	// short is a lease that a test can outwait, and a loaded machine can keep.
	short = 3 * time.Second
)

// process is one user of the locks, with a connection that the test controls.
type process struct {
	*lock.Locks
	rt.Tap
	t *testing.T

	commands, subscriptions atomic.Int64
	beforeSubscribe         func() error
}

func start(t *testing.T, conn driver.Conn, lease time.Duration) *process {
	t.Helper()
	return startWith(t, conn, lock.Options{Lease: lease, RedisTimeout: rt.WaitTimeout})
}

func startWith(t *testing.T, conn driver.Conn, opts lock.Options) *process {
	t.Helper()
	p := &process{Tap: rt.Tap{Conn: conn}, t: t, beforeSubscribe: func() error { return nil }}
	var err error
	p.Locks, err = lock.Open(t.Context(), p, t.Name(), opts)
	rt.Must(t, err)
	t.Cleanup(p.Close)
	p.SetEntryTTL(opts.Lease) // With a long lease, no refresh hides a lost wake-up.

	// From here on, each call is one command.
	warm := p.take("warm")
	rt.Must(t, warm.Unlock())
	p.commands.Store(0)
	return p
}

func (p *process) Do(ctx context.Context, commands []driver.Command) []driver.Reply {
	defer p.commands.Add(1)
	return p.Tap.Do(ctx, commands)
}

func (p *process) Subscribe(ctx context.Context, key string, channels []string, deliver func(driver.Message)) (driver.Subscription, error) {
	if err := p.beforeSubscribe(); err != nil {
		return nil, err
	}
	p.subscriptions.Add(1)
	return p.Tap.Subscribe(ctx, key, channels, deliver)
}

func (p *process) take(key string) *lock.Lock {
	p.t.Helper()
	held, err := p.TryLock(p.t.Context(), key)
	rt.Must(p.t, err)
	return held
}

func (p *process) try(key string) error {
	_, err := p.TryLock(p.t.Context(), key)
	return err
}

// wait waits for the lock in the background, and frees it at once.
func (p *process) wait(ctx context.Context, key string) <-chan error {
	outcome := make(chan error, 1)
	go func() {
		held, err := p.Lock(ctx, key)
		if err == nil {
			err = held.Unlock()
		}
		outcome <- err
	}()
	return outcome
}

// asleep returns once the first waiter has tried, subscribed and tried again.
func (p *process) asleep() {
	p.t.Helper()
	redistest.Eventually(p.t, rt.WaitTimeout, "the waiter is asleep", func() bool { return p.commands.Load() >= 2 })
}

func receive[T any](t *testing.T, c <-chan T) T {
	t.Helper()
	select {
	case value := <-c:
		return value
	case <-time.After(rt.WaitTimeout):
		t.Fatal("waited in vain")
		panic("unreachable")
	}
}
