package httpcache

import (
	"context"
	"hash/maphash"
	"strings"

	"github.com/tiercache/tiercache/adapters/httpcache/internal/normal"
	"github.com/tiercache/tiercache/internal/clock"
)

// The first release of tiercache keeps a URL's response under the URL as it was spelled, and its
// purge deletes only that key. This release keeps it under the normal form, which such a purge does
// not touch. All that the purge leaves behind is its message.
//
// So each node notes when it last heard of a delete of each spelling. A request with that spelling
// gets only a response that was built later, and built while the node was listening.

const spellingSlots = 1 << 14

// A spellingLog has the time of the last delete of each key that is not in normal form. Keys that
// share a slot share the later time, which costs only a needless miss.
type spellingLog struct {
	seed  maphash.Seed
	slots [spellingSlots]clock.Atomic
}

func newSpellingLog() *spellingLog { return &spellingLog{seed: maphash.MakeSeed()} }

func (l *spellingLog) slot(key string) *clock.Atomic {
	return &l.slots[maphash.String(l.seed, key)%spellingSlots]
}

func (l *spellingLog) noteDelete(key string) {
	if path := strings.IndexByte(key, '/'); path < 0 || normal.Key(key[path:]) == key[path:] {
		return
	}
	l.slot(key).Advance(clock.Now())
}

// hasLegacyKey reports whether a node of the first release may use another key for this request.
func (req *request) hasLegacyKey() bool {
	return req.spellings != nil && req.address.spelled != req.address.key
}

// dropIfPurged deletes a stored response, and returns true, if a node of the first release may
// have purged the request's spelling since the response was built.
func (req *request) dropIfPurged(ctx context.Context, res cached) bool {
	// What that release stored for this spelling is reached through the spelling's own key.
	if !req.hasLegacyKey() || res.isLegacy() {
		return false
	}
	spelled := req.address.spelled
	if res.builtAt() >= max(req.spellings.slot(spelled).Load(), req.entries.ListeningSince(spelled)) {
		return false
	}
	req.invalidate(ctx, res.key)
	return true
}
