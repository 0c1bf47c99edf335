package lock

import (
	"context"
	"crypto/rand"
	_ "embed" // for the scripts
	"fmt"
	"strconv"
	"time"

	"github.com/tiercache/tiercache/recipes/internal/recipe"
)

// queueSuffix follows a lock's Redis key in the name of its queue.
const queueSuffix = ":queue"

var (
	//go:embed lua/state.lua
	stateSource string
	//go:embed lua/queue.lua
	queueSource string
	//go:embed lua/try.lua
	trySource string
	//go:embed lua/wait.lua
	waitSource string
	//go:embed lua/renew.lua
	renewSource string
	//go:embed lua/release.lua
	releaseSource string

	tryScript     = recipe.NewChange(stateSource + queueSource + trySource).WithKeys(queueSuffix)
	waitScript    = recipe.NewChange(stateSource + queueSource + waitSource).WithKeys(queueSuffix)
	releaseScript = recipe.NewChange(stateSource + queueSource + releaseSource).WithKeys(queueSuffix)
	renewScript   = recipe.NewChange(stateSource + renewSource).Urgent()
)

// A ticket is a waiter's place in the order, as Redis gave it. Lower tickets are served
// first.
type ticket string

// What wait.lua takes in place of a ticket.
const (
	newWaiter ticket = "new"
	noWaiter  ticket = "none"
)

// A claim is one request for a lock.
type claim struct {
	owner string    // identifies the holder in Redis
	sent  time.Time // Redis cannot have started the lease before this
	token int64     // zero unless the lock was granted
}

// newClaim returns a claim that is about to be sent. The start of its owner tells
// wait.lua that this holder will wake the front of the queue.
func newClaim() claim { return claim{owner: "q:" + rand.Text(), sent: time.Now()} }

func (c claim) granted() bool { return c.token != 0 }

// try asks for the lock without joining its queue. It cannot be cancelled, because the
// call could still take the lock, and nobody would hold it.
func (l *Locks) try(key string) (claim, error) {
	c := newClaim()
	result, err := l.client.Apply(context.Background(), tryScript, key, c.owner, recipe.Millis(l.lease))
	switch {
	case err != nil:
		l.releaseInBackground(key, c.owner)
	case result == "held":
		err = ErrHeld
	default:
		c.token, err = strconv.ParseInt(result, 10, 64)
	}
	return c, err
}

// A waitReply is the result of wait.lua.
type waitReply struct {
	claim
	ticket ticket        // for the waiters that had none
	retry  time.Duration // when the holder's lease, or the entry at the front, expires
}

// ask runs wait.lua for a queue whose first two waiters have these tickets. Like try, it
// cannot be cancelled.
func (l *Locks) ask(key string, first, second ticket) (waitReply, error) {
	reply := waitReply{claim: newClaim()}
	result, err := l.client.Apply(context.Background(), waitScript, key,
		l.id, string(first), string(second), recipe.Millis(l.entryTTL),
		reply.owner, recipe.Millis(l.lease), l.client.Family.Channel())
	if err != nil {
		if first != noWaiter {
			l.releaseInBackground(key, reply.owner)
		}
		return reply, err
	}
	var micros int64
	if _, err := fmt.Sscan(result, &reply.token, &reply.ticket, &micros); err != nil {
		return reply, fmt.Errorf("unexpected reply %q: %w", result, err)
	}
	reply.retry = time.Duration(micros) * time.Microsecond
	return reply, nil
}

func (l *Locks) release(key, owner string) error {
	result, err := l.client.Apply(context.Background(), releaseScript, key, owner, l.client.Family.Channel())
	if result == "lost" {
		return ErrLost
	}
	return err
}

// releaseInBackground frees a lock that a failed call may have taken. If that
// fails too, the lease expires.
func (l *Locks) releaseInBackground(key, owner string) {
	l.start(func() { _ = l.release(key, owner) })
}
