package lock

import (
	"slices"
	"time"
)

// serve makes all of a queue's calls to Redis, one at a time so that they cannot overtake
// each other. It returns once the queue has no waiters, and no entry in Redis.
func (l *Locks) serve(q *queue) {
	mayHaveEntry := false
	for {
		r, ok := l.nextRequest(q, mayHaveEntry)
		if !ok {
			return
		}
		reply, err := l.ask(q.key, r.first, r.second)
		if err != nil {
			// All fail together, so that they do not each sit out a timeout in turn. The
			// entry gets one attempt at removal, and otherwise expires.
			l.fail(q, err)
			mayHaveEntry = r.first != noWaiter
			continue
		}
		mayHaveEntry = r.first != noWaiter && (!reply.granted() || r.second != noWaiter)
		delivered, waiting := l.deliver(q, r, reply)
		if reply.granted() && !delivered {
			_ = l.release(q.key, reply.owner) // If this fails, the lease expires.
		}
		if waiting && mayHaveEntry {
			l.listen(q.redisKey)
			select {
			case <-q.woken:
			case <-time.After(min(reply.retry, l.entryTTL/3)):
			}
		}
	}
}

// A request is the state of a queue when a call to Redis began.
type request struct {
	requester     *waiter   // who gets the lock if it is granted; nil if nobody waits
	first, second ticket    // of the first two waiters
	arrivals      []*waiter // those with no ticket
}

// nextRequest returns what to tell Redis. If there is nothing, it removes the queue and
// returns false.
func (l *Locks) nextRequest(q *queue, mayHaveEntry bool) (request, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(q.waiters) == 0 && !mayHaveEntry {
		delete(l.queues, q.redisKey)
		q.joinedOrClosed.Notify()
		return request{}, false
	}
	// The coming call covers whatever has woken the queue so far.
	select {
	case <-q.woken:
	default:
	}
	r := request{first: noWaiter, second: noWaiter}
	if len(q.waiters) > 0 {
		r.requester, r.first = q.waiters[0], q.waiters[0].ticket
	}
	if len(q.waiters) > 1 {
		r.second = q.waiters[1].ticket
	}
	for _, w := range slices.Backward(q.waiters) {
		if w.ticket != newWaiter {
			break
		}
		r.arrivals = append(r.arrivals, w)
	}
	return r, true
}

// deliver gives the arrivals their ticket, and the requester a granted lock unless it has
// given up. It reports whether it gave the lock, and whether any waiters are left.
func (l *Locks) deliver(q *queue, r request, reply waitReply) (delivered, waiting bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, w := range r.arrivals {
		w.ticket = reply.ticket
	}
	if !reply.granted() || len(q.waiters) == 0 || q.waiters[0] != r.requester {
		return false, len(q.waiters) > 0
	}
	r.requester.outcome <- outcome{claim: reply.claim}
	q.waiters = q.waiters[1:]
	return true, len(q.waiters) > 0
}

func (l *Locks) fail(q *queue, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	q.fail(err)
}
