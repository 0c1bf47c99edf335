package tier

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/tiercache/tiercache/internal/entry"
	"github.com/tiercache/tiercache/internal/errs"
	"github.com/tiercache/tiercache/internal/invalidate"
	"github.com/tiercache/tiercache/internal/limit"
	"github.com/tiercache/tiercache/internal/mark"
	"github.com/tiercache/tiercache/internal/wire"
	"github.com/tiercache/tiercache/telemetry"
)

// Update wraps a write to the origin. It runs write exactly once, even with
// Redis down, and caches the value that it returns. If write fails, or another
// write to the key overlaps it, or the value cannot be stored, the key is
// deleted instead. The value goes to L2, from where this node too next reads it. On a
// local node it goes to L1.
//
// write must commit before it returns, unless ctx is that of [Node.Transaction].
// Reads with write's context are fresh, as a loader's are.
//
// Once write has run, Update returns write's own value and error, so that nobody
// repeats a committed change because of the cache. It fails without running
// write only if the cache is closed or the key cannot be encoded. A strict cache
// may also return [ErrUnconfirmed], beside the value, after a write that succeeded.
func (c *Cache[K, V]) Update(ctx context.Context, key K, write func(context.Context) (V, error)) (value V, err error) {
	name, err := c.nameOf(key)
	switch {
	case err != nil:
		return value, err
	case len(name) > limit.KeyBytes:
		return write(ctx) // such a key is cached nowhere
	}

	ctx, span := c.node.tracer.Start(ctx, telemetry.SpanUpdate, c.name)
	span.Key(name)
	defer func() { // a strict cache waits even if write fails or panics, since it may have committed
		if unconfirmed := c.syncIfStrict(ctx, nil); err == nil {
			err = unconfirmed
		}
		span.End(err)
	}()
	if mark.Of(ctx).Transaction != nil {
		defer c.node.delete(ctx, c.name, []string{name}) //nolint:errcheck // Update returns only write's error.
		return write(ctx)
	}
	return c.replace(ctx, key, name, write)
}

// replace stores what write returns, or else deletes the key. The error is write's.
func (c *Cache[K, V]) replace(ctx context.Context, key K, name string, write func(context.Context) (V, error)) (V, error) {
	r := c.backend.beginReplacement(ctx, name)
	var encoded entry.Encoded[V] // not Storable until write has succeeded, so a panic deletes the key too
	defer func() {
		if encoded.Storable {
			_ = r.Store(ctx, &encoded)
		} else {
			_ = r.Delete(ctx)
		}
	}()

	need, outer := mark.FreshIfPossible, mark.Of(ctx).Load
	if outer != nil {
		need = max(need, outer.Need) // the value also goes to the loader that called Update
	}
	call := mark.BeginLoad(need)
	call.Writes = true
	defer call.End()
	value, err := write(call.AddTo(ctx))
	if outer != nil {
		// A loader has called Update, and may build on its value.
		outer.Used(call.Date())
		outer.UsedCommits(call.CommitDate())
	}
	if err != nil {
		return value, err
	}

	cause := mark.ErrBackdated
	if !call.Backdated() {
		encoded, cause = c.format.Encode(key, value, c.hotKeys.IsHot(name))
	}
	if cause != nil {
		c.reportUncached(cause)
	}
	return value, nil
}

// Set caches a value. Unlike [Cache.Update] it is not ordered with the origin:
// a slow Set can replace a newer value.
//
// If the value cannot be stored, the key is deleted and the error says why; it
// matches [ErrTooLarge] past a limit. If Redis cannot be reached, it matches
// [ErrDeferred]. When two writes to one key overlap, both values may be dropped,
// with no error. In a strict cache it may match [ErrUnconfirmed].
func (c *Cache[K, V]) Set(ctx context.Context, key K, value V) (err error) {
	name, err := c.nameOf(key)
	switch {
	case err != nil:
		return err
	case len(name) > limit.KeyBytes:
		return errs.ForKey(c.name, name, errs.KeyTooLong(name))
	}

	ctx, span := c.node.tracer.Start(ctx, telemetry.SpanSet, c.name)
	span.Key(name)
	defer func() { span.End(err) }()
	return c.syncIfStrict(ctx, c.set(ctx, key, name, value))
}

func (c *Cache[K, V]) set(ctx context.Context, key K, name string, value V) error {
	if mark.Of(ctx).Transaction != nil {
		return c.node.delete(ctx, c.name, []string{name})
	}
	encoded, err := c.format.Encode(key, value, c.hotKeys.IsHot(name))
	if encoded.Storable {
		return c.backend.set(ctx, name, &encoded)
	}
	if err != nil {
		err = errs.ForKey(c.name, name, err)
	}
	return errors.Join(err, c.node.delete(ctx, c.name, []string{name}))
}

// Delete invalidates keys on every node. Call it after the origin has committed.
// It runs to its end even if ctx has. If Redis cannot be reached, the error
// matches [ErrDeferred].
//
// In a strict cache it then waits, as [Node.Sync] does, until no node can serve the
// older values. If it cannot finish that, the error matches [ErrUnconfirmed].
func (c *Cache[K, V]) Delete(ctx context.Context, keys ...K) error {
	var firstErr error
	names := make([]string, 0, len(keys))
	for _, key := range keys {
		if name, err := c.nameOf(key); err != nil {
			firstErr = cmp.Or(firstErr, err)
		} else {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return firstErr
	}
	return errors.Join(firstErr, c.syncIfStrict(ctx, c.node.delete(ctx, c.name, names)))
}

// Clear invalidates the whole cache on every node, at the cost of one write.
// Redis frees the old entries as they expire or are replaced. It runs to its
// end even if ctx has. If Redis cannot be reached, the error matches [ErrDeferred].
// In a strict cache it then waits, as [Cache.Delete] does.
func (c *Cache[K, V]) Clear(ctx context.Context) error {
	if c.tasks.Stopped() {
		return errs.InCache(c.name, ErrClosed)
	}
	return c.syncIfStrict(ctx, c.node.Clear(ctx, c.name))
}

// Clear is [Cache.Clear] for a worker that does not know the cache's types. The cache
// need not be open on this node. If it is strict, call [Node.Sync] next.
func (n *Node) Clear(ctx context.Context, cache string) error {
	if err := wire.CheckName("the cache's name", cache); err != nil {
		return fmt.Errorf("tiercache: clear: %w", err)
	}
	if n.caches.isClosed() {
		return errs.InCache(cache, ErrClosed)
	}
	ctx, span := n.tracer.Start(ctx, telemetry.SpanClear, cache)
	err := n.commit(ctx, invalidate.Clear(cache))
	span.End(err)
	return err
}

// Delete is [Cache.Delete] for a worker that does not know the value's type.
// The cache need not be open on this node. Keys are given as Redis holds them
// after "prefix:cache:", so the integer 42 is "42". If the cache is strict, call
// [Node.Sync] next.
func (n *Node) Delete(ctx context.Context, cache string, keys ...string) error {
	if err := wire.CheckName("the cache's name", cache); err != nil {
		return fmt.Errorf("tiercache: delete: %w", err)
	}
	if n.caches.isClosed() {
		return errs.InCache(cache, ErrClosed)
	}
	return n.delete(ctx, cache, keys)
}

func (n *Node) delete(ctx context.Context, cache string, names []string) error {
	prefix := n.prefix.Cache(cache)
	invalidations := make([]invalidate.Invalidation, 0, len(names))
	for _, name := range names {
		if len(name) <= limit.KeyBytes { // a longer one is cached nowhere
			invalidations = append(invalidations, invalidate.Key(cache, prefix+name))
		}
	}
	ctx, span := n.tracer.Start(ctx, telemetry.SpanDelete, cache)
	span.Keys(names)
	err := n.commit(ctx, invalidations...)
	span.End(err)
	return err
}

// InvalidateTags invalidates, on every node, each entry that carries one of the
// tags, in any cache of the prefix. Its cost does not depend on how many entries do.
// Call it after the origin has committed. It runs to its end even if ctx has.
// If Redis cannot be reached, the error matches [ErrDeferred]. If a strict cache
// uses the tags, call [Node.Sync] next.
func (n *Node) InvalidateTags(ctx context.Context, tags ...string) error {
	if n.caches.isClosed() {
		return fmt.Errorf("tiercache: invalidate tags: node %w", ErrClosed)
	}
	invalidations := make([]invalidate.Invalidation, len(tags))
	for i, tag := range tags {
		invalidations[i] = invalidate.Tag(tag)
	}
	ctx, span := n.tracer.Start(ctx, telemetry.SpanInvalidateTags, "")
	span.Keys(tags)
	err := n.commit(ctx, invalidations...)
	span.End(err)
	return err
}

// Flush returns nil once Redis has taken every write that was queued at the
// call. It also waits for the node to repeat the later writes, which may have
// reached Redis before the queued ones. If ctx ends first, or the node closes,
// the error matches [ErrDeferred].
func (n *Node) Flush(ctx context.Context) error {
	if err := n.writes.Flush(ctx); err != nil {
		return fmt.Errorf("tiercache: flush: %d writes left: %w: %w", n.writes.Unsent(), ErrDeferred, err)
	}
	return nil
}
