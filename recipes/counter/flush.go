package counter

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/tiercache/tiercache/recipes/internal/recipe"
)

// A flush sends one batch at a time, so a batch is what an outage can lose. The first is
// small, because an outage most often begins between flushes.
const (
	minBatch = 16
	maxBatch = 512
)

// Flush sends the buffered sums, in batches that each take one round trip. If Redis
// fails or ctx ends, it waits for the batch that is already being sent, and keeps the
// rest in the buffer.
func (b *Buffer) Flush(ctx context.Context) error {
	client := b.counters.client
	select {
	case b.flushing <- struct{}{}:
		defer func() { <-b.flushing }()
	case <-ctx.Done():
		return client.Error(context.Cause(ctx))
	}
	keys := b.keys()
	if len(keys) == 0 {
		return nil
	}

	var counterErr error
	for size := minBatch; len(keys) > 0; {
		if ctx.Err() != nil {
			return client.Error(context.Cause(ctx))
		}
		batch := keys[:min(size, len(keys))]
		keys = keys[len(batch):]
		began := time.Now()
		for _, err := range b.send(ctx, batch) {
			if !isCounterError(err) {
				return err
			}
			counterErr = cmp.Or(counterErr, err) // One bad counter must not hold back the others.
		}
		size = nextBatchSize(size, time.Since(began), client.Timeout)
	}
	if b.failing {
		b.failing = false
		b.logger.Info("tiercache: flushing counts again")
	}
	return counterErr
}

// nextBatchSize grows the batches only while they are far from the timeout, since a batch
// that reaches it may be lost.
func nextBatchSize(size int, took, timeout time.Duration) int {
	if took > timeout/4 {
		return max(size/2, minBatch)
	}
	return min(size*2, maxBatch)
}

// send adds the keys' sums to their counters, and returns the errors of those that failed.
func (b *Buffer) send(ctx context.Context, keys []string) (errs []error) {
	if b.failing {
		keys, errs = b.reachable(ctx, keys)
	}
	sums := make([]int64, len(keys))
	for i, key := range keys {
		sums[i] = b.remove(key)
	}
	for i, err := range b.counters.addAll(context.WithoutCancel(ctx), keys, sums) {
		if err == nil {
			continue
		}
		errs = append(errs, err)
		b.logger.Error("tiercache: counts may be lost", "sum", sums[i], "error", err)
		if !isCounterError(err) && !b.failing {
			b.failing = true
			b.logger.Warn("tiercache: cannot flush counts, so they wait", "error", err)
		}
	}
	return errs
}

// reachable returns the keys for which Redis works again, and the errors of the rest. It
// finds out by adding 0, which risks no sum.
func (b *Buffer) reachable(ctx context.Context, keys []string) (working []string, errs []error) {
	for i, err := range b.counters.addAll(ctx, keys, make([]int64, len(keys))) {
		if err == nil || isCounterError(err) {
			working = append(working, keys[i])
		} else {
			errs = append(errs, err)
		}
	}
	return working, errs
}

// addAll adds each delta to its key's counter, and returns an error or nil for each.
func (c *Counters) addAll(ctx context.Context, keys []string, deltas []int64) []error {
	calls := make([]recipe.Call, len(keys))
	for i, key := range keys {
		calls[i] = recipe.Call{Key: key, Args: []string{recipe.Int(deltas[i]), c.ttl}}
	}
	errs := make([]error, len(keys))
	for i, result := range c.client.ApplyAll(ctx, addScript, calls) {
		_, errs[i] = c.value(keys[i], result.Text, result.Err)
	}
	return errs
}

// isCounterError reports whether err concerns only one counter, and is not a
// failure of Redis.
func isCounterError(err error) bool {
	return errors.Is(err, ErrOverflow) || errors.Is(err, errNotInteger)
}

func (b *Buffer) flushEvery(interval time.Duration) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			_ = b.Flush(context.Background()) // It logs its failures.
		case <-b.stop:
			return
		}
	}
}
