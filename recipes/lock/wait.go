package lock

import (
	"context"
	"slices"
	"time"

	"github.com/tiercache/tiercache/internal/task"
)

// A waiter is one call to Lock. Whoever takes it out of its queue decides its outcome.
type waiter struct {
	ticket  ticket       // guarded by Locks.mu
	outcome chan outcome // has room for the one that is sent
}

// An outcome is a granted claim, or the error that ended the wait.
type outcome struct {
	claim claim
	err   error
}

// A queue is this process's waiters for one key, in order of arrival.
//
// Each waiter gets a ticket from Redis as it arrives. The queue in Redis has one entry for
// the process, which bears the ticket of its first waiter. So Redis's work does not grow
// with the number of waiters, a dead process is skipped in one step, and if Redis loses
// its queue, the processes rebuild it in the same order.
type queue struct {
	key, redisKey string
	waiters       []*waiter // guarded by Locks.mu

	woken          task.Signal    // makes serve call Redis now
	joinedOrClosed task.Broadcast // a waiter has joined, or serve has returned
}

func (q *queue) wake() { q.woken.Notify() }

func (l *Locks) wait(ctx context.Context, key string) (*Lock, error) {
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	q, w, err := l.join(key)
	if err != nil {
		return nil, err
	}
	var result outcome
	select {
	case result = <-w.outcome:
	case <-ctx.Done():
		result = l.giveUp(q, w, context.Cause(ctx))
	case <-l.life.Done():
		result = l.giveUp(q, w, errClosed)
	}
	if result.err != nil {
		return nil, result.err
	}
	return l.hold(ctx, key, result.claim)
}

// join adds a waiter to the back of the key's queue, which it starts if there is none.
func (l *Locks) join(key string) (*queue, *waiter, error) {
	redisKey := l.client.Family.Key(key)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.life.Err() != nil {
		return nil, nil, errClosed
	}
	q := l.queues[redisKey]
	if q == nil {
		q = &queue{key: key, redisKey: redisKey, woken: task.NewSignal()}
		l.queues[redisKey] = q
		l.workers.Go(func() { l.serve(q) })
	}
	w := &waiter{ticket: newWaiter, outcome: make(chan outcome, 1)}
	q.waiters = append(q.waiters, w)
	q.wake()
	q.joinedOrClosed.Notify()
	return q, w, nil
}

func (l *Locks) hasWaiters(key string) bool {
	redisKey := l.client.Family.Key(key)
	l.mu.Lock()
	defer l.mu.Unlock()
	q := l.queues[redisKey]
	return q != nil && len(q.waiters) > 0
}

// giveUp ends w's wait with cause, unless it already has an outcome.
func (l *Locks) giveUp(q *queue, w *waiter, cause error) outcome {
	l.mu.Lock()
	i := slices.Index(q.waiters, w)
	if i < 0 {
		l.mu.Unlock()
		return <-w.outcome
	}
	q.waiters = slices.Delete(q.waiters, i, i+1)
	if i < 2 {
		q.wake() // The entry in Redis bears w's ticket, or will if a call under way is granted.
	}
	last, joinedOrClosed := len(q.waiters) == 0, q.joinedOrClosed.Next()
	l.mu.Unlock()

	// The last waiter stays until the entry is gone. Otherwise its caller's next TryLock
	// could be refused for the sake of a waiter that no longer exists.
	if last {
		select {
		case <-joinedOrClosed:
		case <-time.After(l.client.Timeout):
		}
	}
	return outcome{err: cause}
}

// fail ends every wait with err. The caller holds Locks.mu.
func (q *queue) fail(err error) {
	for _, w := range q.waiters {
		w.outcome <- outcome{err: err}
	}
	q.waiters = nil
	q.wake()
}
