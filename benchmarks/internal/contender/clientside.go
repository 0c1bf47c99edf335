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
		// No reply fits. Turning the cache off would also end the sharing of round trips.
		config.MaxMemoryBytes = 1
	}
	client := redis.NewClient(&redis.Options{
		Addr: s.Addr, Protocol: 3, ClientSideCacheConfig: config, ClientSideCacheCoalesceMisses: true,
	})
	return goRedisNode(s, client), nil
}}
