package contender

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

// maxStaleness is tiercache's default.
const maxStaleness = 5 * time.Second

// GoRedisCSC is go-redis with its own client-side cache, sized as in its README. It
// caches replies and has no loader, so a read is that of the bare client. It departs
// from the README twice, in the peer's favour: concurrent misses share round trips,
// and on a faulty network it has the MaxStaleness that its docs advise against lost
// invalidations. Elsewhere that limit would only turn hits into misses.
var GoRedisCSC = Contender{"go-redis/csc", Peer, func(_ context.Context, s Setup) (*Node, error) {
	config := &redis.ClientSideCacheConfig{MaxEntries: s.entries()}
	if s.Faults {
		config.MaxStaleness = maxStaleness
	}
	if s.NoL1 {
		config.MaxMemoryBytes, config.Sizer = tooLarge-1, noReplyFits
	}
	client := redis.NewClient(&redis.Options{
		Addr: s.Addr, Protocol: 3, ClientSideCacheConfig: config, ClientSideCacheCoalesceMisses: true,
	})
	return goRedisNode(s, client), nil
}}

const tooLarge = 1 << 30 // bytes

// noReplyFits keeps the cache empty, but admits the placeholder for a read in progress.
// Without that, or with the cache off, a miss would not share its round trip.
func noReplyFits(_ string, _ []string, reply []byte) int64 {
	if len(reply) == 0 {
		return 0
	}
	return tooLarge
}
