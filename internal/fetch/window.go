package fetch

import (
	"context"
	"sync"
	"time"

	"github.com/tiercache/tiercache/internal/origin"
)

// maxWindowKeys ends a window early. It keeps a query within what databases take as parameters.
const maxWindowKeys = 1000

// A window collects the keys that single reads have missed, so that they can share one load.
type window[K comparable, V any] struct {
	mu   sync.Mutex // guards keys and collected
	keys []*keyRead[K, V]
	collected chan []*keyRead[K, V] // takes the keys to the batch that opened the window; nil if none is open
}

// gather lets single keys that miss within the loader's Window share a load. The first miss opens a
// window, waits, and returns every key that was collected. Later misses return nil, since the first
// one's batch ends their flights.
//
// A read that a loader makes goes on alone. Its context says which loads are waiting for it, which
// must not be taken to hold for other callers' keys.
func (b *batch[K, V]) gather(ctx context.Context, keys []*keyRead[K, V]) []*keyRead[K, V] {
	if b.loader.Window == 0 || len(keys) != 1 || b.refresh || origin.Enclosing(ctx).Any() {
		return keys
	}
	w := &b.f.window
	collected, opened := w.add(keys[0])
	if !opened {
		return nil
	}
	select {
	case all := <-collected:
		return all
	case <-time.After(b.loader.Window):
	case <-b.f.Tasks.Context().Done():
	}
	w.close(collected)
	return <-collected
}

// add puts a key in the open window. If there is none it opens one, whose keys will come on collected.
func (w *window[K, V]) add(k *keyRead[K, V]) (collected chan []*keyRead[K, V], opened bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if opened = w.collected == nil; opened {
		w.collected = make(chan []*keyRead[K, V], 1)
	}
	collected = w.collected
	if w.keys = append(w.keys, k); len(w.keys) == maxWindowKeys {
		w.handOver()
	}
	return collected, opened
}

// close ends a window, unless that has filled up already.
func (w *window[K, V]) close(collected chan []*keyRead[K, V]) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.collected == collected {
		w.handOver()
	}
}

// handOver needs mu.
func (w *window[K, V]) handOver() {
	w.collected <- w.keys
	w.keys, w.collected = nil, nil
}
