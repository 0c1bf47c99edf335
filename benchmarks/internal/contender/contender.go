// Package contender sets up each cache that is compared, behind one interface.
package contender

import (
	"cmp"
	"context"
	"time"
)

const (
	// ttl is the lifetime in every tier of every cache. Nothing expires in a run.
	ttl = time.Hour

	// defaultEntries is tiercache's default, and so the size of every L1.
	defaultEntries = 10_000
)

// Kind says why a contender is in the comparison.
type Kind int

// The kinds.
const (
	Ours     Kind = iota // tiercache
	Peer                 // a cache of two tiers that one might use instead
	Baseline             // one tier with nothing around it
)

// A Contender is a cache and the way to set it up.
type Contender struct {
	Name string
	Kind Kind
	Open func(context.Context, Setup) (*Node, error)
}

// Setup is what a row asks of every contender alike.
type Setup struct {
	// Addr is the address of Redis. If it is empty, tiercache runs disconnected and
	// uses only L1.
	Addr       string
	RedisMajor int
	Origin     *Origin
	// Keys is the number of shops that an HTTP server has a page for.
	Keys int

	// Entries is the size of L1. Zero means tiercache's default.
	Entries int
	NoL1    bool
	// IntegerKeys makes Get start from Key.ID. A cache that takes only strings
	// then pays for formatting one.
	IntegerKeys bool
	// Faults means that the network to Redis may go silent.
	Faults bool
}

func (s Setup) entries() int { return cmp.Or(s.Entries, defaultEntries) }

// name is the key for a cache that takes only strings.
func (s *Setup) name(key Key) string {
	if s.IntegerKeys {
		return KeyOf(key.ID).Name
	}
	return key.Name
}

// A Node is one process's cache, with its own Redis client. A field is nil if the
// contender lacks that operation.
type Node struct {
	// Get reads through to the origin.
	Get func(context.Context, Key) (ShopVersion, error)
	// GetMany returns what it has for each name.
	GetMany func(ctx context.Context, names []string) (map[string]Shop, error)
	// Delete invalidates as far as the cache is able.
	Delete func(context.Context, Key) error
	// AwaitWrites waits for the writes that reads started in the background.
	AwaitWrites func()
	Close       func()
}
