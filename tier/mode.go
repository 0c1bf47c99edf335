package tier

import (
	"cmp"
	"context"
	"fmt"

	"github.com/tiercache/tiercache/internal/audit"
	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/internal/errs"
	"github.com/tiercache/tiercache/internal/fetch"
	"github.com/tiercache/tiercache/internal/mark"
	"github.com/tiercache/tiercache/internal/mode"
	"github.com/tiercache/tiercache/internal/origin"
	"github.com/tiercache/tiercache/internal/wire"
)

// Mode says whether a cache answers reads. In every mode, writes invalidate, loads pass
// the limiter, and blocked reads fail. See docs/rollout.md.
type Mode uint8

const (
	// On is the usual mode.
	On = Mode(mode.On)
	// Off has every read call the loader, and share that call with nobody. A read with no
	// loader finds nothing. A cache is cleared when it is switched out of Off.
	Off = Mode(mode.Off)
	// Shadow answers reads as Off does. Beside that it fills the cache and audits every hit,
	// so [Stats] shows what On would have done.
	Shadow = Mode(mode.Shadow)
)

// String returns "on", "off" or "shadow".
func (m Mode) String() string { return mode.Mode(m).String() }

// MarshalText implements [encoding.TextMarshaler].
func (m Mode) MarshalText() ([]byte, error) { return []byte(m.String()), checkMode("the mode", m) }

// UnmarshalText implements [encoding.TextUnmarshaler], so a mode can come from a flag or a file.
func (m *Mode) UnmarshalText(text []byte) error {
	parsed, err := mode.Parse(string(text))
	if err == nil {
		*m = Mode(parsed)
	}
	return err
}

// Mode returns the cache's mode on this node.
func (c *Cache[K, V]) Mode() Mode { return Mode(c.mode.Mode()) }

// SetMode gives a cache a mode on every node, later ones too, in place of [Options.Mode]. It
// holds on this node when it returns, and on the others within a heartbeat. The cache need not
// be open on this node.
//
// The mode lives in Redis. Unlike an invalidation, a change to it is not queued: if Redis is
// down, SetMode fails. After a failure the mode may or may not have been set, so call it again.
func (n *Node) SetMode(ctx context.Context, cache string, m Mode) error {
	if err := wire.CheckName("the cache's name", cache); err != nil {
		return fmt.Errorf("tiercache: set the mode: %w", err)
	}
	err := checkMode("the mode", m)
	switch {
	case err != nil:
	case n.caches.isClosed():
		err = ErrClosed
	case ctx.Err() != nil:
		err = ctx.Err()
	default:
		err = n.modes.Set(ctx, cache, mode.Mode(m))
	}
	if err != nil {
		return errs.InCache(cache, fmt.Errorf("set the mode: %w", err))
	}
	return nil
}

// readOff is readEach for a cache that is off.
func (c *Cache[K, V]) readOff(ctx context.Context, keys []K, loader origin.Loader[K, V], collect collector[K, V]) {
	now := clock.Now()
	misses := make([]fetch.Miss[K, V], 0, len(keys))
	for _, key := range keys {
		switch name, err := c.nameOf(key); {
		case err != nil:
			collect(key, fetch.Answer[V]{}, err)
		case c.node.blocks.Blocks(ctx, c.name, name, now):
			c.counters.blocked.Inc()
			collect(key, fetch.Answer[V]{}, c.errBlocked)
		default:
			misses = append(misses, fetch.Miss[K, V]{Key: c.fetchKey(key, c.prefix+name)})
		}
	}
	c.counters.misses.Add(uint64(len(misses)))
	if mark.Of(ctx).Transaction != nil {
		c.fetcher.FetchInTransaction(ctx, misses, loader, false)
	} else {
		c.fetcher.LoadUnshared(ctx, misses, loader, fetch.ForOff)
	}
	for _, m := range misses {
		collect(m.Key.Value, m.Answer, m.Err)
	}
}

// readShadow is readEach for a cache in shadow mode. It first reads as a cache that is on would.
// Where that has had this caller load a key, the loader's value is the answer. It then loads the
// other keys, so each key is loaded once, and compares those that were hits.
func (c *Cache[K, V]) readShadow(ctx context.Context, keys []K, loader origin.Loader[K, V], d depth, collect collector[K, V]) {
	loader.Window = 0 // as in a cache that is off, one caller's key must not fail another's
	var toLoad []fetch.Miss[K, V]
	var cached []fetch.Answer[V] // for each of toLoad
	loadAgain := func(key K, a fetch.Answer[V]) {
		name, _ := c.keys.Name(key) // the read has named it once
		toLoad, cached = append(toLoad, fetch.Miss[K, V]{Key: c.fetchKey(key, c.prefix+name)}), append(cached, a)
	}
	misses := c.readTiers(ctx, keys, loader, d, func(key K, a fetch.Answer[V], err error) {
		if err != nil {
			collect(key, a, err)
		} else {
			loadAgain(key, a)
		}
	})
	led := map[string]*fetch.Miss[K, V]{} // a key that is given twice follows its own flight
	for i, m := range misses {
		if m.Led() {
			led[m.Key.Name] = &misses[i]
		}
	}
	for _, m := range misses {
		own := cmp.Or(led[m.Key.Name], &m)
		if a, ok := own.OwnLoad(); ok {
			collect(m.Key.Value, a, own.Err)
		} else {
			loadAgain(m.Key.Value, m.Answer)
		}
	}

	c.fetcher.LoadUnshared(ctx, toLoad, loaderTo(d, loader), fetch.ForShadow)
	for i, m := range toLoad {
		if row, ok := rowOf(&m); ok && cached[i].IsHit() {
			c.auditor.Compare(c.auditedHit(m.Key, cached[i]), row)
		}
		collect(m.Key.Value, m.Answer, m.Err)
	}
}

// rowOf returns what an unshared load has found, if that can be compared with an entry.
func rowOf[K comparable, V any](m *fetch.Miss[K, V]) (audit.Row[V], bool) {
	if m.Err != nil || m.Backdated {
		return audit.Row[V]{}, false
	}
	return audit.Row[V]{Found: m.Answer.Entry.Found, Value: m.Answer.Entry.Value}, true
}
