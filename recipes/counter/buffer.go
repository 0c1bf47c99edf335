package counter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tiercache/tiercache/recipes/internal/recipe"
)

// maxBuffered bounds the keys that wait in a Buffer.
const maxBuffered = 100_000

var (
	errClosed = errors.New("the buffer is closed")
	errFull   = fmt.Errorf("the buffer is full, with %d keys that Redis has yet to take", maxBuffered)
)

// BufferOptions configures a [Buffer]. The zero value is ready to use.
type BufferOptions struct {
	// Interval is the time between flushes. Zero means 1 s.
	Interval time.Duration

	// Logger records when flushes start to fail and when they recover, and each sum
	// that may have been lost. Nil means [slog.Default].
	Logger *slog.Logger
}

// Buffer sums counts in the process and adds them to their counters at intervals.
// It is safe for concurrent use.
//
// It may lose counts, but never adds one twice. During an outage the sums stay in
// the buffer. Those that were on their way when it began, at most 512, are not sent
// again, and a crash loses all that are buffered.
type Buffer struct {
	counters *Counters
	logger   *slog.Logger

	// flushing allows one flush at a time, so that a flush cannot return while
	// another is still sending sums.
	flushing chan struct{}
	failing  bool // whether Redis has failed since the last complete flush; guarded by flushing

	mu     sync.Mutex // guards sums and closed; nothing is called under it
	sums   map[string]int64
	closed bool

	stop  chan struct{}
	timer sync.WaitGroup
	close func() error
}

// Buffer starts a buffer in front of the counters. Close it when done.
func (c *Counters) Buffer(opts BufferOptions) (*Buffer, error) {
	interval := cmp.Or(opts.Interval, time.Second)
	if err := recipe.CheckDuration("BufferOptions.Interval", interval, time.Millisecond, time.Hour); err != nil {
		return nil, c.client.Error(err)
	}
	b := &Buffer{
		counters: c,
		logger:   cmp.Or(opts.Logger, slog.Default()).With("counter", c.client.Family.Name),
		flushing: make(chan struct{}, 1),
		sums:     map[string]int64{},
		stop:     make(chan struct{}),
	}
	b.close = sync.OnceValue(b.shutDown)
	b.timer.Go(func() { b.flushEvery(interval) })
	return b, nil
}

// Add adds delta to the key's sum, without waiting for Redis. It fails if the
// buffer is closed, or if the key is new and the buffer already holds 100,000
// keys.
func (b *Buffer) Add(key string, delta int64) error {
	return b.counters.client.KeyError(key, b.add(key, delta))
}

func (b *Buffer) add(key string, delta int64) error {
	if err := recipe.CheckText("the key", key); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	sum, waiting := b.sums[key]
	switch {
	case b.closed:
		return errClosed
	case !waiting && len(b.sums) >= maxBuffered:
		return errFull
	case (sum+delta > sum) != (delta > 0):
		return ErrOverflow
	}
	b.sums[key] = sum + delta
	return nil
}

func (b *Buffer) keys() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Collect(maps.Keys(b.sums))
}

func (b *Buffer) remove(key string) int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	sum := b.sums[key]
	delete(b.sums, key)
	return sum
}

// Close flushes the buffer, tries once more if that fails, and drops any sums that
// are still unsent. An error means that counts may have been lost.
func (b *Buffer) Close() error { return b.close() }

func (b *Buffer) shutDown() error {
	b.mu.Lock()
	b.closed = true
	b.mu.Unlock()
	close(b.stop)
	b.timer.Wait()

	err := b.Flush(context.Background())
	if err == nil {
		return nil
	}
	// A flush stops at its first failure, which may have been temporary.
	_ = b.Flush(context.Background()) // It logs what it loses, and keeps the rest.
	if unsent := len(b.keys()); unsent > 0 {
		return fmt.Errorf("%w; closed with the sums of %d keys unsent", err, unsent)
	}
	return err
}
