//go:build unix

package history_test

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/tiercache/tiercache/internal/test/history"
	"github.com/tiercache/tiercache/strategy"
	"github.com/tiercache/tiercache/tier"
	"github.com/tiercache/tiercache/tier/local"
)

const (
	// slotGroups is how many Cluster slots the keys share, so that a slot
	// under migration always has some in use.
	slotGroups = 16

	softTimeout = 5 * time.Millisecond
)

// A table of the origin has a cache of its own.
type table struct {
	name         string
	rows         int
	weight       int // how often it is picked, against the others
	missingEvery int // one version in so many is a missing row

	cleared   bool
	tagged    bool
	keyTagged bool // whether it has NotFoundTags, which know nothing of a value
	deployed  bool // whether the nodes run two versions of its cache
	limited   bool // whether its loads go through a small limiter
	ageing    bool // whether it has StaleWhileRevalidate and HotKeys
	fallible  bool // whether its loads fail, and it has StaleIfError, SoftTimeout and RefreshAhead
	audited   bool // whether its hits are audited while it is on
	filter    strategy.Filter

	// Each of these has writes of its own.
	strict bool
	inner  bool
	outer  bool // whether its loaders read the inner cache
}

const (
	neverCleared = iota // the table that the faults use
	innerTable
	outerTable
)

// A Clear, a tag, a rebuild, an expiry or an audit would mend whatever else had
// gone wrong, so each is kept to a few tables, and the first is spared them all.
var tables = [...]table{
	neverCleared: {name: "rows", rows: 128, weight: 5, missingEvery: 13},
	innerTable:   {name: "inner", rows: 32, weight: 1, missingEvery: 13, inner: true},
	outerTable:   {name: "outer", rows: 32, weight: 2, missingEvery: 13, outer: true},
	{name: "strict", rows: 32, weight: 2, missingEvery: 13, strict: true},
	{name: "strict-tagged", rows: 32, weight: 1, missingEvery: 3, strict: true, tagged: true},
	{name: "cleared", rows: 32, weight: 1, missingEvery: 13, cleared: true, limited: true},
	{name: "tagged", rows: 64, weight: 2, missingEvery: 3, tagged: true},
	{name: "bloom", rows: 32, weight: 1, missingEvery: 3, cleared: true, tagged: true, filter: strategy.Bloom(32, 0.01)},
	{name: "bitmap", rows: 96, weight: 2, missingEvery: 3, filter: strategy.Bitmap()},
	{name: "notfound", rows: 32, weight: 1, missingEvery: 3, tagged: true, keyTagged: true, filter: strategy.Bloom(32, 0.01)},
	{name: "deployed", rows: 32, weight: 2, missingEvery: 13, deployed: true},
	{name: "deployed-tagged", rows: 32, weight: 1, missingEvery: 3, deployed: true, cleared: true, tagged: true},
	{name: "ageing", rows: 32, weight: 1, missingEvery: 13, ageing: true},
	{name: "fallible", rows: 32, weight: 2, missingEvery: 13, fallible: true, limited: true},
	{name: "audited", rows: 32, weight: 1, missingEvery: 13, audited: true},
	{name: "audited-bloom", rows: 32, weight: 1, missingEvery: 3, audited: true, deployed: true, tagged: true, filter: strategy.Bloom(32, 0.01)},
}

func (t table) guarded() bool { return t.filter != strategy.Filter{} }

// plainKeys is true where the cache may have no Options.Key.
func (t table) plainKeys() bool { return t.filter == strategy.Bitmap() }

func (t table) keyName(row int) string {
	if t.plainKeys() {
		return strconv.Itoa(row)
	}
	group := row
	if t.outer {
		group++ // on Cluster, often on another primary than the inner key
	}
	return fmt.Sprintf("{%d}%d", group%slotGroups, row)
}

// rowNamed is the inverse of keyName.
func (t table) rowNamed(name string) int {
	row, _ := strconv.Atoi(name[strings.IndexByte(name, '}')+1:])
	return row
}

func redisKey(key history.Key) string {
	t := tables[key.Table]
	return prefix.Cache(t.name) + t.keyName(key.Row)
}

// cacheOptions lets nothing expire unless the table is about that, so only an
// invalidation can mend an entry.
func (s spec) cacheOptions(src source, small *strategy.Limiter) tier.Options[int, Row] {
	t := tables[src.table]
	o := tier.Options[int, Row]{
		Load: src.load, LoadMany: src.loadMany,
		TTL: time.Hour, NotFoundTTL: time.Hour, MaxStaleness: maxStaleness, Strict: t.strict,
		L1: local.Options{MaxEntries: s.L1Entries}, Audit: src.audit(),
	}
	if s.L1Entries > 0 { // such a node misses often enough to fill a window
		o.BatchWindow = time.Millisecond
	}
	if s.Omitted == auditWait {
		o.MaxStaleness = shortWait
	}
	if !t.plainKeys() {
		o.Key = t.keyName
	}
	if t.outer && s.L1Entries > 0 {
		// One message ends the inner entry, and a later one the outer. So only a node
		// that has no outer entry can load one from an old inner entry.
		o.L1 = local.Options{Disabled: true}
	}
	if t.tagged {
		o.Tags = func(key int, row Row) []string { return []string{rowTag(key), row.ownerTag()} }
	}
	if t.keyTagged {
		o.NotFoundTags = func(key int) []string { return []string{rowTag(key)} }
	}
	if t.deployed {
		o.Version = s.Version
	}
	if t.limited {
		o.Limiter = small
	}
	if t.guarded() {
		o.Guard = strategy.Guard[int]{Keys: src.keys, Filter: t.filter, MaxAge: 8 * maxStaleness, RebuildPause: heartbeat}
	}
	if t.ageing {
		o.TTL, o.StaleWhileRevalidate = 2*maxStaleness, time.Hour
		o.HotKeys = strategy.HotKeys{Top: 8, MinRate: 1, TTL: 3 * maxStaleness}
	}
	if t.fallible {
		o.TTL, o.RefreshAhead = maxStaleness, 0.2
		o.StaleIfError, o.SoftTimeout = time.Hour, softTimeout
	}
	return o
}
