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
	mu   sync.Mutex // guards keys and full
	keys []*keyRead[K, V]
	full chan []*keyRead[K, V] // takes the keys to the batch that opened the window; nil if none is open
}

// gather has the keys that miss within the loader's Window go on as one batch: that of the first of
// them. It returns all of those keys to that batch, and none to the others.
//
// A read that a loader makes goes on alone. Its context says which loads are waiting for it, which
// must not be taken to hold for other callers' keys.
func (b *batch[K, V]) gather(ctx context.Context, keys []*keyRead[K, V]) []*keyRead[K, V] {
	if b.loader.Window == 0 || len(keys) != 1 || b.refresh || origin.Enclosing(ctx).Any() {
		return keys
	}
	w := &b.f.window
	full, opened := w.add(keys[0])
	if !opened {
		return nil
	}
	select {
	case all := <-full:
		return all
	case <-time.After(b.loader.Window):
	case <-b.f.Tasks.Context().Done():
	}
	w.close(full)
	return <-full
}

// add puts a key in the open window. If there is none it opens one, whose keys will come on full.
func (w *window[K, V]) add(k *keyRead[K, V]) (full chan []*keyRead[K, V], opened bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if opened = w.full == nil; opened {
		w.full = make(chan []*keyRead[K, V], 1)
	}
	full = w.full
	if w.keys = append(w.keys, k); len(w.keys) == maxWindowKeys {
		w.handOver()
	}
	return full, opened
}

// close ends a window, unless that has filled up already.
func (w *window[K, V]) close(full chan []*keyRead[K, V]) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.full == full {
		w.handOver()
	}
}

// handOver needs mu.
func (w *window[K, V]) handOver() {
	w.full <- w.keys
	w.keys, w.full = nil, nil
}
