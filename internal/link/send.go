package link

import (
	"context"
	"fmt"
	"slices"

	"github.com/tiercache/tiercache/driver"
	"github.com/tiercache/tiercache/internal/clock"
)

// maxIdleSenders is how many senders are kept for later pipelines.
const maxIdleSenders = maxEager

// A pipeline is the batches that share a round trip. Its lane, batches, calls and ctx do
// not change once it is in flight, and the link's mutex guards the rest.
type pipeline struct {
	lane    *lane
	batches *batch // linked by batch.next
	calls   []*Call
	first   [1]*Call // room for calls, as in a batch
	bytes   int      // the predicted size of the requests and their replies
	ctx     context.Context
	cancel  context.CancelFunc

	sentAt   clock.Time // when its latest attempt began
	attempts int        // how many are under way: 2 if it was resent while the first hangs
	resent   bool
	ended    bool
}

func (p *pipeline) carries(flow *Flow) bool {
	for b := p.batches; b != nil; b = b.next {
		if b.flow == flow {
			return true
		}
	}
	return false
}

// finish ends the batches. The pipeline must have left its lane.
func (p *pipeline) finish(replies []driver.Reply, err error) {
	for b := p.batches; b != nil; b = b.next {
		if err == nil {
			b.flow.learn(b.calls, replies)
		} else if len(p.calls) > 1 && b.calls[0].isRead() {
			// The pipeline may have failed because its replies were far larger than
			// predicted. So raise the prediction, which makes the next pipelines
			// smaller. Otherwise they would fail too, and the flow would never see a
			// reply to learn the real size from.
			b.flow.Expect(min(4*max(p.bytes/len(p.calls), unknownValueBytes), maxPipelineBytes))
		}
		b.finish(replies, err)
	}
	p.cancel()
}

// start queues those of the calls that are for this link, and have not been started.
func (l *Link) start(calls []*Call, caller callerTime) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now, down := clock.Now(), l.Err()
	if l.idle() {
		l.quietSince = now
	}
	for _, c := range calls {
		if c == nil || c.link != l || c.batch != nil || c.gaveUp {
			continue
		}
		// A batch's time limit runs from its first call, so c joins only a batch that is
		// at most a tick old.
		openSince := now.Add(-l.tick())
		if c.readsBlind() && len(calls) == 1 {
			// A lone read of unknown size gets its own batch, so that minBlindBatchBytes
			// limits how many of them share a pipeline.
			openSince = clock.Never
		}
		c.giveUpAt = l.giveUpAt(now, caller, c.flow)
		if !l.laneOf(c.flow).add(c, now, openSince) {
			c.batch = newBatch(c.flow, now)
			c.batch.finish(nil, errQueueFull)
		}
	}
	if down != nil {
		l.failQueued(down)
		return
	}
	l.sendWaiting(now)
	l.startWatching()
}

func (l *Link) laneOf(flow *Flow) *lane {
	switch {
	case flow == &l.heartbeats:
		return &l.lanes[heartbeatLane]
	case flow.Urgent:
		return &l.lanes[urgentLane]
	}
	return &l.lanes[ordinaryLane]
}

func (l *Link) failQueued(err error) {
	for i := range l.lanes {
		l.lanes[i].failQueued(clock.Never, err)
	}
}

// sendWaiting sends all that is worth sending now.
func (l *Link) sendWaiting(now clock.Time) {
	for i := range l.lanes {
		for ln := &l.lanes[i]; ln.waiting > 0 && ln.worthSending(now); {
			p := l.nextPipeline(ln, now)
			if p == nil {
				break
			}
			l.dispatch(p)
		}
	}
}

// nextPipeline fills a pipeline from a lane's queues, and counts it as in flight. It
// returns nil if the lane may send nothing.
func (l *Link) nextPipeline(ln *lane, now clock.Time) *pipeline {
	if ln.waiting == 0 || len(ln.inFlight) == ln.limit {
		return nil
	}
	p := &pipeline{lane: ln, sentAt: now, attempts: 1}
	p.calls = p.first[:0]
	last := &p.batches
	for b := ln.nextBatch(p); b != nil; b = ln.nextBatch(p) {
		sent := len(p.calls)
		p.calls = slices.Grow(p.calls, len(b.calls))
		for _, c := range b.calls {
			if c.dropped = c.abandoned.Load() || l.tooLate(c, ln, now); !c.dropped {
				c.index, p.calls = len(p.calls), append(p.calls, c)
			}
		}
		if len(p.calls) == sent {
			p.bytes = max(0, p.bytes-b.bytes())
			b.finish(nil, ErrBusy)
			continue
		}
		*last, last = b, &b.next
	}
	if len(p.calls) == 0 {
		return nil
	}
	p.ctx, p.cancel = context.WithTimeout(context.Background(), l.maxWait())
	ln.inFlight = append(ln.inFlight, p)
	ln.bytesInFlight += p.bytes
	ln.meanCalls = (ln.meanCalls + len(p.calls)) / 2
	return p
}

// tooLate reports whether c is a read whose caller will have given up before its reply
// comes. Such reads are dropped: an overloaded link would otherwise spend all its time
// on replies that nobody uses. A script is never too late, because it may write.
func (l *Link) tooLate(c *Call, ln *lane, now clock.Time) bool {
	if !c.isRead() || now < c.batch.queuedAt.Add(l.timeout) {
		return false
	}
	// Allow for the round trip only if the lane is overloaded. Otherwise one slow round
	// trip says little about the next.
	if now < ln.overloadedUntil {
		now = now.Add(ln.roundTrip)
	}
	return now >= l.endsAt(c)
}

// endsAt returns when c gives up, by its caller's limit or by the link's.
func (l *Link) endsAt(c *Call) clock.Time {
	return min(c.giveUpAt, c.batch.queuedAt.Add(l.maxWait()-l.tick()))
}

// dispatch gives p to a sender. It prefers an idle one to a new goroutine, whose
// stack would have to grow again.
func (l *Link) dispatch(p *pipeline) {
	if l.idleSenders > 0 {
		l.idleSenders--
		l.toIdle <- p
		return
	}
	go l.runSender(p)
}

// runSender sends p, and then the pipelines that it is given while idle. The client may
// block it long after the watchdog has ended its pipeline, so nothing, not even Close,
// waits for a sender.
func (l *Link) runSender(p *pipeline) {
	for p != nil {
		replies := l.roundTrip(p.ctx, p.calls)
		failure := unanswered(replies)
		if failure != nil {
			l.attemptFailed(p, replies, failure)
		}

		l.mu.Lock()
		now := clock.Now()
		finished := failure == nil && l.attemptAnswered(p, now)
		stay := !l.closed && l.idleSenders < maxIdleSenders
		if stay {
			l.idleSenders++
		}
		l.sendWaiting(now)
		l.mu.Unlock()

		if finished {
			p.finish(replies, nil) // wakes many callers, so not under the mutex
		}
		if !stay {
			return
		}
		p = <-l.toIdle
	}
}

// unanswered returns the error of the first reply that did not come from Redis.
func unanswered(replies []driver.Reply) error {
	for i := range replies {
		if err := replies[i].Err; err != nil && !Answered(err) {
			return err
		}
	}
	return nil
}

// attemptAnswered records that Redis has answered p. It reports whether p was still in
// flight, in which case the sender must finish it.
func (l *Link) attemptAnswered(p *pipeline, now clock.Time) bool {
	l.heard(now)
	if p.ended {
		return false
	}
	p.lane.noteRoundTrip(min(now.Sub(p.sentAt), l.maxWait()/2))
	l.remove(p, now)
	return true
}

// attemptFailed handles a round trip that failed with an error from the client, rather
// than from Redis. One broken connection says little about the primary, so:
//
//   - p is sent once more if it failed within a tick, or if the primary has answered
//     something else since p was sent.
//   - If p has already been resent and the primary is answering, p fails with ErrBusy.
//   - Otherwise the primary has answered nothing during the attempt, and the link goes
//     down.
func (l *Link) attemptFailed(p *pipeline, replies []driver.Reply, failure error) {
	l.mu.Lock()
	now, answering, tripped := clock.Now(), l.heardAt > p.sentAt, false
	switch p.attempts--; {
	case p.ended, p.attempts > 0:
	case p.ctx.Err() != nil:
		l.remove(p, now).finish(nil, ErrBusy)
	case l.Err() == nil && !p.resent && (answering || now < p.sentAt.Add(l.tick())):
		l.resend(p, now)
	case l.Err() == nil && answering:
		l.remove(p, now).finish(nil, fmt.Errorf("%w: %w", ErrBusy, failure))
	default:
		tripped = l.takeDown(failure)
		l.remove(p, now).finish(replies, nil)
	}
	l.mu.Unlock()
	if tripped {
		l.onTrip()
	}
}

// resend starts a second attempt at p. Commands must already be safe to run twice,
// because a client may itself send any of them again: see [driver.Conn].
func (l *Link) resend(p *pipeline, now clock.Time) {
	p.resent, p.sentAt = true, now
	p.attempts++
	l.dispatch(p)
}

// remove takes p out of its lane. The caller must then finish it.
func (l *Link) remove(p *pipeline, now clock.Time) *pipeline {
	ln := p.lane
	i := slices.Index(ln.inFlight, p)
	ln.inFlight = slices.Delete(ln.inFlight, i, i+1)
	ln.bytesInFlight -= p.bytes
	p.ended = true
	if now >= l.endsAt(p.calls[0]) {
		ln.overloadedUntil = now.Add(l.maxWait())
	}
	if l.closed {
		l.drained.Broadcast()
	}
	return p
}
