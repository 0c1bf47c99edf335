package link

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tiercache/tiercache/internal/clock"
)

// ReplacedFor is how long a node refuses a primary that has been replaced. Sentinel lets one
// go on as a primary for about 10 s. The time is limited because the check slows each pipeline,
// and because an operator may move an address back.
const ReplacedFor = 30 * time.Second

// ErrReplaced means that an answer came from a primary that has been replaced.
var ErrReplaced = errors.New("the answer came from a primary that has been replaced")

// Rules say how commands must be sent to a server that is not plain Redis. A node's
// links share one set, and each rule can change at any time. The zero value suits
// plain Redis.
type Rules struct {
	// ScriptReads sends reads as scripts, because plain ones may reach a replica.
	ScriptReads atomic.Bool
	// OneKeyPerScript stops scripts from being merged, because the server is sharded
	// behind its address.
	OneKeyPerScript atomic.Bool

	sentPlainRead atomic.Bool
	primaryCheck  atomic.Pointer[string]            // the key given to CheckPrimary, or nil
	replaced      atomic.Pointer[[]replacedPrimary] // oldest first
}

type replacedPrimary struct {
	replicationID string
	until         clock.Time
}

// Follow makes the link obey rules. It must be called before the link is used.
func (l *Link) Follow(rules *Rules) { l.rules = rules }

// NotePlainRead records that a GET or MGET has been sent outside a script. Only such
// reads can reach a replica, so a node looks for a lagging replica only after one.
func (r *Rules) NotePlainRead() { r.sentPlainRead.Store(true) }

// TakePlainRead reports whether a plain read has been noted since the last call.
func (r *Rules) TakePlainRead() bool { return r.sentPlainRead.Swap(false) }

// CheckPrimary makes every later pipeline begin by deleting key, which a replica
// refuses. It is for a client whose pool may still hold connections to an old primary
// that is now a replica. Without the write, that server would answer reads, with values
// that may be old.
func (r *Rules) CheckPrimary(key string) { r.primaryCheck.Store(&key) }

// NoteReplaced makes pipelines fail with ErrReplaced if the server that answers has this replication
// id. It is for a client whose pool may hold a connection to an old primary that is not yet a
// replica. It holds for ReplacedFor, and only after CheckPrimary. Calls must not overlap.
func (r *Rules) NoteReplaced(replicationID string) {
	now := clock.Now()
	list := slices.DeleteFunc(slices.Clone(r.replacedPrimaries()), func(old replacedPrimary) bool { return now >= old.until })
	r.replaced.Store(new(append(list, replacedPrimary{replicationID: replicationID, until: now.Add(ReplacedFor)})))
}

// IsReplaced reports whether a server with this replication id is to be refused.
func (r *Rules) IsReplaced(replicationID string) bool {
	return replicationID != "" && slices.ContainsFunc(r.replacedPrimaries(), func(old replacedPrimary) bool {
		return old.replicationID == replicationID && clock.Now() < old.until
	})
}

// anyReplaced reports whether some server is to be refused.
func (r *Rules) anyReplaced() bool {
	list := r.replacedPrimaries()
	return len(list) > 0 && clock.Now() < list[len(list)-1].until
}

func (r *Rules) replacedPrimaries() []replacedPrimary {
	if list := r.replaced.Load(); list != nil {
		return *list
	}
	return nil
}
