package recipe

import (
	"context"
	_ "embed" // for the script

	"github.com/tiercache/tiercache/driver"
	"github.com/tiercache/tiercache/internal/wire"
)

//go:embed primary.lua
var onPrimary string

// Query is a script that changes nothing. Like a Change, it fails on a replica. An old
// primary may keep its connections after a failover, and a client leaves those only when
// one answers READONLY.
type Query struct{ script *wire.Script }

// NewQuery makes a Query from a script that reads KEYS[1].
func NewQuery(source string) Query { return Query{script: wire.ScriptOf(onPrimary + source)} }

// Read runs a query.
func (c *Client) Read(ctx context.Context, query Query, key string, args ...string) (driver.Reply, error) {
	if err := CheckText("the key", key); err != nil {
		return driver.Reply{}, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, c.Timeout, c.errTimeout)
	defer cancel()

	keys := []string{c.Family.Key(key)}
	// A Cluster's replica redirects the script by itself. A second key would also make
	// reads wait while their slot is migrating.
	if !c.Conn.Cluster() {
		keys = append(keys, keys[0]+":probe")
	}
	reply := c.run(ctx, &c.reads, query.script.OnKeys(keys, args...))[0]
	return reply, reply.Err
}
