package lock

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tiercache/tiercache/recipes/internal/recipe"
)

// Lock is a lock that has been acquired. It is safe for concurrent use.
type Lock struct {
	locks      *Locks
	key, owner string
	token      int64

	ctx     context.Context
	cancel  context.CancelCauseFunc
	stopped chan struct{} // closed when renewals have ended
	unlock  func() error
}

// hold returns the Lock for a granted claim, and starts renewing its lease.
func (l *Locks) hold(ctx context.Context, key string, c claim) (*Lock, error) {
	if l.safeFor(c.sent) <= 0 {
		l.releaseInBackground(key, c.owner)
		return nil, fmt.Errorf("%w before Redis's answer came; give a longer Options.Lease", ErrLost)
	}
	h := &Lock{locks: l, key: key, owner: c.owner, token: c.token, stopped: make(chan struct{})}
	h.ctx, h.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	h.unlock = sync.OnceValue(h.release)
	if !l.start(func() { h.renew(c.sent) }) {
		_ = l.release(key, c.owner) // If this fails, the lease expires.
		return nil, errClosed
	}
	return h, nil
}

// safeFor returns how much longer a lease that was requested at sent can be relied
// on. Redis cannot have started it before sent. The last tenth of the lease is a
// margin for clock drift, and gives the holder time to stop.
func (l *Locks) safeFor(sent time.Time) time.Duration {
	return l.lease - l.lease/10 - time.Since(sent)
}

// Context returns the context for work done under the lock. It has the values of
// the context that acquired the lock, but is not cancelled with it.
//
// It ends at Unlock or Close. It also ends, with the cause [ErrLost], shortly
// before the lease could expire for lack of renewal, or when a renewal finds that
// the lease is gone.
func (h *Lock) Context() context.Context { return h.ctx }

// Token returns the fencing token, which is larger than that of every earlier
// holder of the key, unless Redis's clock has gone back.
func (h *Lock) Token() int64 { return h.token }

// Unlock frees the lock, unless another holder has it by now. The error matches
// [ErrLost] if the lease was lost at any time. After any other error, the lease
// expires by itself. Further calls return the first call's result.
func (h *Lock) Unlock() error { return h.unlock() }

func (h *Lock) release() error {
	h.cancel(nil)
	<-h.stopped
	err := h.locks.release(h.key, h.owner)
	if errors.Is(context.Cause(h.ctx), ErrLost) {
		err = ErrLost
	}
	return h.locks.client.KeyError(h.key, err)
}

func (h *Lock) renew(sent time.Time) {
	defer close(h.stopped)
	l := h.locks
	end := func(cause error) { h.cancel(l.client.KeyError(h.key, cause)) }

	// These two run on their own goroutines, so that they end the context even while
	// a renewal is waiting for Redis.
	expiry := time.AfterFunc(l.safeFor(sent), func() { end(ErrLost) })
	defer expiry.Stop()
	defer context.AfterFunc(l.life, func() { end(errClosed) })()

	for {
		select {
		case <-time.After(l.lease/4 - time.Since(sent)): // A slow answer has used up some of the lease.
		case <-h.ctx.Done():
			return
		}
		sent = time.Now()
		result, err := l.client.Apply(h.ctx, renewScript, h.key, h.owner, recipe.Millis(l.lease))
		switch {
		case result == "lost":
			end(ErrLost)
		case err == nil:
			expiry.Reset(l.safeFor(sent))
		}
	}
}
