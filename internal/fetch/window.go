package fetch

import (
	"context"
	"sync"
	"time"

	"github.com/tiercache/tiercache/internal/mark"
	"github.com/tiercache/tiercache/internal/origin"
)

// maxWindowKeys ends a window early. It keeps a query within what databases take as parameters.
const maxWindowKeys = 1000

// A window collects the keys that single reads have missed, so that they can share one load.
type window[K comparable, V any] struct {
	mu        sync.Mutex      // guards the rest
	names     map[string]bool // of keys
	keys      []*keyRead[K, V]
	collected chan []*keyRead[K, V] // takes the keys to the batch that opened the window; nil if none is open
}

// gather lets single keys that miss within the loader's Window share a load. The first miss opens a
// window, waits, and returns every key that was collected. Later misses return nil, since the first
// one's batch ends their flights.
//
// A read by a loader, or by Update's callback, goes on alone. Its context is not fit to load other
// callers' keys: it says which loads are waiting for it, or may hold an open transaction.
func (b *batch[K, V]) gather(ctx context.Context, keys []*keyRead[K, V]) []*keyRead[K, V] {
	if b.loader.Window == 0 || len(keys) != 1 || b.refresh || origin.Enclosing(ctx).Any() || mark.Of(ctx).InUpdate() {
		return keys
	}
	w := &b.f.window
	collected, opened := w.add(keys[0])
	if !opened {
		return nil
	}
	b.gathered = true
	select {
	case all := <-collected:
		return all
	case <-time.After(b.loader.Window):
	case <-b.f.Tasks.Context().Done():
	}
	w.close(collected)
	return <-collected
}

// avoidsWindows reports whether a read must not wait for a load that a window has collected, here or
// on another node. A window joins keys that have nothing to do with each other. So a loader could
// otherwise wait for a key that shares a load with its own, or with one that waits for it.
func (f *Fetcher[K, V]) avoidsWindows(loads origin.Loads) bool { return f.HasWindow && loads.Any() }

// add puts a key in the open window. If there is none it opens one, whose keys will come on collected.
func (w *window[K, V]) add(k *keyRead[K, V]) (collected chan []*keyRead[K, V], opened bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.names[k.key.Name] { // a write has replaced its flight, and one load must not have a key twice
		w.handOver()
	}
	if opened = w.collected == nil; opened {
		w.collected, w.names = make(chan []*keyRead[K, V], 1), map[string]bool{}
	}
	w.names[k.key.Name] = true
	collected = w.collected
	if w.keys = append(w.keys, k); len(w.keys) == maxWindowKeys {
		w.handOver()
	}
	return collected, opened
}

// close ends a window, unless that has ended already.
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
	w.keys, w.names, w.collected = nil, nil, nil
}
