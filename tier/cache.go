package tier

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/time/rate"

	"github.com/tiercache/tiercache/internal/audit"
	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/internal/diff"
	"github.com/tiercache/tiercache/internal/entry"
	"github.com/tiercache/tiercache/internal/errs"
	"github.com/tiercache/tiercache/internal/fetch"
	"github.com/tiercache/tiercache/internal/guard"
	"github.com/tiercache/tiercache/internal/hook"
	"github.com/tiercache/tiercache/internal/keyname"
	"github.com/tiercache/tiercache/internal/l1"
	"github.com/tiercache/tiercache/internal/mode"
	"github.com/tiercache/tiercache/internal/origin"
	"github.com/tiercache/tiercache/internal/side"
	"github.com/tiercache/tiercache/internal/strict"
	"github.com/tiercache/tiercache/internal/task"
	"github.com/tiercache/tiercache/internal/validity"
	"github.com/tiercache/tiercache/internal/watermark"
	"github.com/tiercache/tiercache/internal/wire"
	"github.com/tiercache/tiercache/strategy"
)

// Cache holds values of type V by keys of type K. It is safe for concurrent use.
type Cache[K comparable, V any] struct {
	node   *Node
	name   string
	prefix string // of its Redis keys
	opts   Options[K, V]
	keys   keyname.Encoder[K]

	// The loaders of single reads, and of GetMany and Warm.
	loadOne, loadMany origin.Loader[K, V]

	l1      *l1.Store[entry.Entry[V]]
	l2      l2Tier
	origin  *origin.Origin
	fetcher *fetch.Fetcher[K, V]
	format  *entry.Format[K, V]
	tracker *validity.Tracker

	backend cacheBackend[K, V]
	strict  *strict.Cache    // nil unless Options.Strict
	feed    *watermark.Cache // nil unless Options.Feed

	guard       *guard.Guard               // nil if off
	hotKeys     *strategy.HotKeyTracker[K] // nil if off
	missMonitor *strategy.MissMonitor
	auditor     *audit.Auditor[V]
	mode        mode.Switch
	owner       hook.Owner[K, V] // nil unless httpcache has opened the cache

	// These results are made once, so that a flood does not allocate them.
	errNotFound, errBlocked error
	rejected                *entry.Entry[V] // the guard's answer

	counters               counters
	uncachedLog, weakerLog rate.Sometimes
	tasks                  *task.Group // stopped when the cache closes
}

// An l2Tier is a cache's access to L2.
type l2Tier interface {
	fetch.L2
	// Reads returns the number of reads so far, and their total time.
	Reads() (uint64, time.Duration)
}

// A cacheBackend is what a cache does in its own way on one kind of node.
type cacheBackend[K comparable, V any] interface {
	// open is called once the cache is told of writes. close is called whether or not it was.
	open() error
	close()
	runGuard(ctx context.Context)

	// set stores a value that is Storable, as Cache.Set describes.
	set(ctx context.Context, name string, value *entry.Encoded[V]) error
	// beginReplacement invalidates a key. It must be called before the origin is touched.
	beginReplacement(ctx context.Context, name string) replacement[V]
	// beginRefresh invalidates nothing. It must be called before the load. It waits up to maxWait
	// for an earlier load that stands in its way, and fails only if ctx ends.
	beginRefresh(ctx context.Context, name string, maxWait time.Duration) (cancelableReplacement[V], error)
	// checkWarm keeps Warm from loading what could not be stored.
	checkWarm(batch []fetch.Miss[K, V]) error
}

// A replacement is a write that is under way, and may leave a new value. Its caller must end it,
// by Store or Delete.
type replacement[V any] interface {
	// Store stores a value that is Storable. If another write to the key has come since the
	// replacement began, it deletes the key instead, with no error.
	Store(ctx context.Context, value *entry.Encoded[V]) error
	Delete(ctx context.Context) error
}

// New opens a cache on a node. Caches with one name and prefix are one cache
// across all nodes, and a name can be open only once on each.
//
// If K is a struct that is named by its fields, New asks Redis in which order other
// nodes have had them, and fails if a field has moved. It does not wait for a Redis
// that is down: the cache then does without L2 until the check has passed.
//
// If the node has just started and is still reading a large tag set, a cache with
// Tags or NotFoundTags waits here for that, for up to 30 s. A strict cache waits a few
// round trips for its read lease, and one with a Feed for the watermark.
func New[K comparable, V any](node *Node, name string, opts Options[K, V]) (*Cache[K, V], error) {
	if node == nil {
		return nil, errs.InCache(name, errors.New("node is nil; get one from tier.Open or tier.OpenLocal"))
	}
	opts, optionsErr := opts.resolve(node.opts)
	keys, keyErr := keyname.NewEncoder(opts.Key)
	version, codecErr := entry.VersionOf(opts.Codec, opts.Version)
	if err := errors.Join(wire.CheckName("the name", name), optionsErr, keyErr, codecErr, node.backend.checkCache(opts.Feed, opts.L1)); err != nil {
		return nil, errs.InCache(name, err)
	}
	store, err := l1.New[entry.Entry[V]](opts.L1)
	if err != nil {
		return nil, errs.InCache(name, err)
	}

	keys, matcher := withKeyWarnings(keys, node.opts.Logger, name)
	loadOne, loadMany := opts.loaders(matcher)
	c := &Cache[K, V]{
		node: node, name: name, prefix: node.prefix.Cache(name), opts: opts, keys: keys,
		loadOne: loadOne, loadMany: loadMany,
		l1:      store,
		format:  &entry.Format[K, V]{Codec: opts.Codec, Version: version, Tags: opts.Tags, NotFoundTags: opts.NotFoundTags, Expiry: opts.expiry()},
		tracker: node.newTracker(name, opts.MaxStaleness),
		hotKeys: strategy.NewHotKeyTracker[K](opts.HotKeys), missMonitor: strategy.NewMissMonitor(opts.Alarm),

		errNotFound: errs.InCache(name, ErrNotFound), errBlocked: errs.InCache(name, ErrBlocked),
		rejected: &entry.Entry[V]{Meta: entry.Meta{Times: entry.Times{StoredAt: clock.Never}}}, // so that it has no age
		counters: newCounters(), tasks: task.NewGroup(),
		uncachedLog: rate.Sometimes{Interval: time.Minute}, weakerLog: rate.Sometimes{First: 1},
	}
	if opts.NotFound != nil {
		c.errNotFound = fmt.Errorf("%w: %w", c.errNotFound, opts.NotFound)
	}
	if owner, ok := opts.Codec.(hook.Owner[K, V]); ok {
		c.owner, c.format.Expiry.StaleFor, c.format.Expiry.KeepStaleFor = owner, owner.KeepStale, owner.MaxKeepStale()
	}
	c.tracker.Tagged = opts.Tags != nil || opts.NotFoundTags != nil
	c.format.Losses = &diff.Sampler[V]{OnLoss: c.reportLoss}
	c.origin = &origin.Origin{
		Cache: name, Limiter: opts.Limiter, Timeout: opts.LoadTimeout,
		Lifetime: c.tasks.Context(), Tracer: node.tracer, Timers: node.tracer.Timers(name),
	}
	c.guard = c.newGuard()
	c.backend = c.newBackend()
	c.auditor = c.newAuditor()
	node.modes.Register(&c.mode, name, mode.Mode(opts.Mode))
	if err = node.caches.add(name, c); err == nil {
		err = c.backend.open()
	}
	if err != nil {
		c.close()
		return nil, errs.InCache(name, err)
	}

	c.attachOwner()
	// The guard starts only now that the cache is told of writes.
	if c.guard != nil {
		c.tasks.Go(func() { c.backend.runGuard(c.tasks.Context()) })
	}
	if opts.Alarm.OnDrop != nil {
		c.tasks.Go(func() { c.missMonitor.Run(c.tasks.Context(), name, c.hitsAndReads, node.opts.Logger) })
	}
	return c, nil
}

// newBackend also gives the cache its l2 and its fetcher. It is not a method of backend, which
// could have no type parameters.
func (c *Cache[K, V]) newBackend() cacheBackend[K, V] {
	if n, ok := c.node.backend.(*localNode); ok {
		return newLocalCache(n, c)
	}
	return newRedisCache(c.node.backend.(*redisNode), c)
}

// fetchConfig returns the part of the fetcher's Config that does not depend on the backend.
func (c *Cache[K, V]) fetchConfig() fetch.Config[K, V] {
	n, opts := c.node, &c.opts
	return fetch.Config[K, V]{
		Cache: c.name, L1: c.l1, FanOuts: &n.fanOuts, Origin: c.origin,
		Format: c.format, Locator: side.NewLocator(n.prefix, c.name, c.format.Version),
		Tracker: c.tracker, HotKeys: c.hotKeys, Tracer: n.tracer,
		Tasks: c.tasks, OnUncached: c.reportUncached, ErrNotCached: c.errNotFound,
		NotFound: opts.NotFound, RefreshAhead: opts.RefreshAhead,
		StaleIfError: opts.StaleIfError, SoftTimeout: opts.SoftTimeout, Revalidates: c.owner != nil, HasWindow: opts.BatchWindow > 0,
	}
}

// Close ends the cache's loads, frees its L1 and its name, and leaves L2 as it
// is. Later calls get [ErrClosed]. Closing the node closes its caches too.
// The error is always nil.
func (c *Cache[K, V]) Close() error {
	c.close()
	return nil
}

func (c *Cache[K, V]) close() {
	c.tasks.Close()
	c.backend.close()
	c.node.modes.Unregister(&c.mode)
	c.l1.Close()
	c.node.caches.remove(c.name, c)
	c.tracker.Scope.Close()
}

func (c *Cache[K, V]) invalidate(redisKey string) {
	c.addToGuard(redisKey)
	name := redisKey[len(c.prefix):]
	c.fetcher.Invalidate(redisKey, name)
	if c.owner != nil {
		c.owner.Invalidated(name)
	}
}

// fetchKey returns a key's three forms, given its Redis key.
func (c *Cache[K, V]) fetchKey(key K, redisKey string) fetch.Key[K] {
	return fetch.Key[K]{Value: key, Name: redisKey[len(c.prefix):], Redis: redisKey}
}

// nameOf returns a key's name, unless the cache is closed.
func (c *Cache[K, V]) nameOf(key K) (string, error) {
	if c.tasks.Stopped() {
		return "", errs.InCache(c.name, ErrClosed)
	}
	name, err := c.keys.Name(key)
	if err != nil {
		return "", errs.InCache(c.name, err)
	}
	return name, nil
}

// reportLoss logs a part of a value that the codec leaves out by design.
func (c *Cache[K, V]) reportLoss(d diff.Difference) {
	cause, cure := d.Explain()
	c.node.opts.Logger.Warn("tiercache: a cached value differs from the loaded one", "cache", c.name, "field", d.Path, "cause", cause, "cure", cure)
}

// reportUncached counts a value that could not be stored, and logs at most one a minute.
func (c *Cache[K, V]) reportUncached(cause error) {
	c.counters.uncached.Add(1)
	c.node.warn(&c.uncachedLog, "tiercache: values are not being cached", "cache", c.name, "cause", cause)
}

// warn logs a warning, unless limit holds it back.
func (n *Node) warn(limit *rate.Sometimes, message string, attributes ...any) {
	due := false
	limit.Do(func() { due = true }) // the user's logger is not to run under its lock
	if due {
		n.opts.Logger.Warn(message, attributes...)
	}
}
