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

// plainHit is the fast path of Get. It returns a value's entry from L1, and counts and audits the hit.
// It returns nil, and leaves the read to Cache.read, if there is any more to do, such as a trace, a
// refresh or a load. The benchmark's row speed/l1-hit-integers shows what it gains.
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
	usable := e.Check(&item.Liveness, &read) == entry.Usable && !read.FreshAsOfNow()
	if !usable || e.IsAgeing(read.Now) || !e.Found {
		return nil
	}
	c.l1.CountHit(item)
	c.counters.l1Hits.Inc()
	if c.auditor.SamplesAt(read.Now) {
		c.audit(ctx, key, fetch.Answer[V]{Entry: e, At: read.Now, Source: fetch.FromL1}, c.loadOne)
	}
	return e
}
