package tier

import (
	"context"

	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/internal/entry"
	"github.com/tiercache/tiercache/internal/fetch"
	"github.com/tiercache/tiercache/internal/keyname"
	"github.com/tiercache/tiercache/internal/mark"
	"github.com/tiercache/tiercache/internal/tracing"
)

// plainHit is the fast path of Get. It returns L1's entry if that is all there is to the read. It
// returns nil if anything else is to be done, such as a trace, a refresh or a load.
func (c *Cache[K, V]) plainHit(ctx context.Context, key K) *entry.Entry[V] {
	var name string
	var digits keyname.Digits
	switch {
	case c.hotKeys != nil || c.opts.Clone != nil:
		return nil
	case c.keys.Verbatim:
		name, _ = any(key).(string)
	case c.keys.Integer:
		name = keyname.ViewInteger(&digits, key)
	default:
		return nil
	}
	item := c.l1.Peek(name)
	if item == nil || c.Mode() != On || !c.node.blocks.Empty() || tracing.Sampled(ctx) || mark.Any(ctx) {
		return nil
	}

	e, read := &item.Value, c.newRead(clock.Now())
	c.applyStrict(&read)
	if e.Check(&item.Liveness, &read) != entry.Usable || read.FreshAsOfNow() || !e.Found || read.Now >= min(e.FreshUntil, e.RefreshAt.Load()) {
		return nil
	}
	c.l1.CountHit(item)
	c.counters.l1Hits.Inc()
	if c.auditor.SamplesAt(read.Now) {
		c.audit(ctx, key, fetch.Answer[V]{Entry: e, At: read.Now, Source: fetch.FromL1}, c.loadOne)
	}
	return e
}
