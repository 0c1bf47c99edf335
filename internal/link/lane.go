package link

import (
	"cmp"
	"slices"
	"time"

	"github.com/tiercache/tiercache/driver"
	"github.com/tiercache/tiercache/internal/clock"
)

const (
	// maxPipelineCalls keeps one pipeline from occupying Redis for long, and
	// maxPipelineBytes from occupying the network. A larger value goes alone.
	maxPipelineCalls = 1024
	maxPipelineBytes = 1 << 20
	// maxBatchCalls keeps batches small. A batch cannot be split, even if its flow's
	// predicted reply size grows while it waits.
	maxBatchCalls = 64
	// minBlindBatchBytes is the least that a batch of reads counts as until its flow has
	// seen a value. It limits a pipeline to four such batches, in case the values turn
	// out to be large.
	minBlindBatchBytes = maxPipelineBytes / 4
	// MaxQueueBytes bounds the memory of one flow's waiting calls on one link.
	MaxQueueBytes = 128 << 20

	// minEagerCalls is how many calls must be waiting for them to be sent while earlier
	// pipelines are still in flight. If calls always waited for those, Redis would be
	// idle while the callers prepare their calls, and the callers idle while Redis
	// answers.
	minEagerCalls = 24
	// Once maxEager pipelines are in flight, minEagerCalls no longer applies: calls wait
	// for a reply, for the watchdog's next run, or for a paced send.
	maxEager = 4
	// When pipelines average at least minBusyPipeline calls, more calls are likely to
	// come soon, so it pays to wait for them before sending.
	minBusyPipeline = 3
	// A primary whose quickest round trip takes this long is across a network. Waiting for
	// a reply then costs a call far more than sharing a pipeline saves.
	minRemoteRoundTrip = 300 * time.Microsecond
)

// A batch is a set of one flow's calls that share a pipeline, and so end together.
type batch struct {
	flow         *Flow
	calls        []*Call
	firstCall    [1]*Call // room for calls, so that a lone call needs no allocation
	requestBytes int
	queuedAt     clock.Time // of its first call
	next         *batch     // in its queue, and then in its pipeline

	done    chan struct{}
	ended   bool
	replies []driver.Reply // the whole pipeline's, unless err is set
	err     error
}

func newBatch(flow *Flow, now clock.Time) *batch {
	b := &batch{flow: flow, queuedAt: now, done: make(chan struct{})}
	b.calls = b.firstCall[:0]
	return b
}

// finish ends b's calls and wakes their callers, unless b has already ended.
func (b *batch) finish(replies []driver.Reply, err error) {
	if !b.ended {
		b.ended, b.replies, b.err = true, replies, err
		close(b.done)
	}
}

// bytes predicts how much b will send and receive.
func (b *batch) bytes() int { return b.requestBytes + len(b.calls)*b.calls[0].expectedReplyBytes() }

// A queue is one flow's waiting batches, oldest first. It has at least one.
type queue struct {
	flow         *Flow
	head, tail   *batch
	requestBytes int
}

// A lane is a set of flows' queues, and the pipelines in flight that were filled from
// them. The link's mutex guards it.
type lane struct {
	// limit is how many pipelines may be in flight. One flow may be in at most limit-1
	// of them, so it cannot hold up the others however slow its pipelines are.
	limit int

	queues  []queue
	turn    int // the index of the queue that is served next
	waiting int // how many calls are in the queues

	inFlight      []*pipeline
	bytesInFlight int
	meanCalls     int           // a moving average of the calls in a pipeline
	roundTrip     time.Duration // the time that a pipeline takes; rises at once and falls slowly
	quickest      time.Duration // the least time that one takes; falls at once and rises slowly
	// The lane counts as overloaded until overloadedUntil, which is maxWait after the
	// last time that a pipeline outlasted its first call's time limit. See tooLate.
	overloadedUntil clock.Time
}

// add queues c, or returns false if its flow's queue is full. c joins the queue's last
// batch if that has room and was queued no earlier than openSince. Otherwise c begins a
// new batch.
func (ln *lane) add(c *Call, now, openSince clock.Time) bool {
	bytes := c.requestBytes()
	i := slices.IndexFunc(ln.queues, func(q queue) bool { return q.flow == c.flow })
	if i < 0 {
		b := newBatch(c.flow, now)
		i, ln.queues = len(ln.queues), append(ln.queues, queue{flow: c.flow, head: b, tail: b})
	} else if q := &ln.queues[i]; q.requestBytes+bytes > MaxQueueBytes {
		return false
	} else if q.tail.queuedAt < openSince || len(q.tail.calls) == maxBatchCalls || q.tail.bytes()+bytes+c.expectedReplyBytes() > maxPipelineBytes {
		q.tail.next = newBatch(c.flow, now)
		q.tail = q.tail.next
	}
	q := &ln.queues[i]
	c.batch, q.tail.calls = q.tail, append(q.tail.calls, c)
	q.tail.requestBytes += bytes
	q.requestBytes += bytes
	ln.waiting++
	return true
}

// pop removes the oldest batch of queue i, and the queue too if that empties it.
func (ln *lane) pop(i int) *batch {
	q := &ln.queues[i]
	b := q.head
	q.head, b.next = b.next, nil
	q.requestBytes -= b.requestBytes
	ln.waiting -= len(b.calls)
	if q.head == nil {
		ln.queues = slices.Delete(ln.queues, i, i+1)
	}
	return b
}

// failQueued fails the waiting batches that were queued at or before a time.
func (ln *lane) failQueued(before clock.Time, err error) {
	for i := 0; i < len(ln.queues); {
		if ln.queues[i].head.queuedAt <= before {
			ln.pop(i).finish(nil, err)
		} else {
			i++
		}
	}
}

// worthSending reports whether the waiting calls should go now, rather than wait for
// more to join them.
func (ln *lane) worthSending(now clock.Time) bool {
	switch n := len(ln.inFlight); {
	case n == 0, n == 1 && ln.meanCalls < minBusyPipeline:
		return true
	case ln.bytesInFlight >= maxPipelineBytes/2:
		return true // much data is in flight, so no reply will come soon
	case ln.pacedSendIsDue(now):
		return true
	default:
		return n < maxEager && ln.waiting >= minEagerCalls
	}
}

// pacedSendIsDue spreads the pipelines to a distant primary evenly over a round trip. It leaves the
// last place in the lane free. At least one pipeline must be in flight.
func (ln *lane) pacedSendIsDue(now clock.Time) bool {
	n, spacing := len(ln.inFlight), ln.quickest/time.Duration(ln.limit)
	return ln.quickest >= minRemoteRoundTrip && n < ln.limit-1 && now.Sub(ln.inFlight[n-1].sentAt) >= spacing
}

// noteRoundTrip learns from the time that a pipeline took. quickest can double in about 3,000 round
// trips, so it follows a primary that has moved, but not a burst of load.
func (ln *lane) noteRoundTrip(took time.Duration) {
	ln.roundTrip = max(took, (7*ln.roundTrip+took)/8)
	ln.quickest = min(took, cmp.Or(ln.quickest+ln.quickest/4096, took))
}

// nextBatch removes and returns the batch whose turn it is to join p, which is being
// filled. It returns nil if there is none, or if that one does not fit.
func (ln *lane) nextBatch(p *pipeline) *batch {
	for range ln.queues {
		ln.turn %= len(ln.queues)
		b := ln.queues[ln.turn].head
		if ln.hasItsShare(b.flow) {
			ln.turn++
			continue
		}
		bytes := b.bytes()
		if b.calls[0].readsBlind() {
			bytes = max(bytes, minBlindBatchBytes)
		}
		if len(p.calls) > 0 && (len(p.calls)+len(b.calls) > maxPipelineCalls || p.bytes+bytes > maxPipelineBytes) {
			return nil
		}
		p.bytes += bytes
		i := ln.turn
		if b.next != nil {
			ln.turn++ // if b is the last batch, pop removes its queue and the next queue takes this index
		}
		return ln.pop(i)
	}
	return nil
}

// hasItsShare reports whether flow must stay out of the next pipeline. That is so when
// the next is the last that the lane allows, and flow is in all the others.
func (ln *lane) hasItsShare(flow *Flow) bool {
	if len(ln.inFlight) < ln.limit-1 {
		return false
	}
	return !slices.ContainsFunc(ln.inFlight, func(p *pipeline) bool { return !p.carries(flow) })
}
