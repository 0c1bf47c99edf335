package suite

import (
	"sync"
	"time"
)

// A delivery follows one goroutine's invalidations to every node, one at a time.
type delivery struct {
	sender     int // a node
	copiesEach int // a node subscribes on every shard, and gets a copy from each

	mu      sync.Mutex // guards what follows; nothing that waits is called under it
	id      int64      // of the shop
	sentAt  time.Time
	copies  []int // received so far, by node
	missing int   // copies, over all nodes
	done    chan struct{}
	counts  deliveryCounts
}

// deliveryCounts is what has arrived.
type deliveryCounts struct {
	messages, bytes int64
	// lag runs to the first copy on each node but the sender.
	lag histogram
}

// begin starts to follow the invalidation of a shop. The channel is closed once every
// node has every copy.
func (d *delivery) begin(id int64) <-chan struct{} {
	d.mu.Lock()
	defer d.mu.Unlock()
	clear(d.copies)
	d.id, d.sentAt, d.missing, d.done = id, time.Now(), len(d.copies)*d.copiesEach, make(chan struct{})
	return d.done
}

// arrived ignores a surplus copy, so that it cannot make up for another node's missing one.
func (d *delivery) arrived(node int, id int64, bytes int) {
	now := time.Now()
	d.mu.Lock()
	defer d.mu.Unlock()
	if id != d.id || d.missing == 0 || d.copies[node] == d.copiesEach {
		return
	}
	if d.copies[node] == 0 && node != d.sender {
		d.counts.lag.add(now.Sub(d.sentAt))
	}
	d.copies[node]++
	d.counts.messages++
	d.counts.bytes += int64(bytes)
	if d.missing--; d.missing == 0 {
		close(d.done)
	}
}

// awaited returns the nodes that still lack a copy.
func (d *delivery) awaited() (nodes []int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for node, n := range d.copies {
		if n < d.copiesEach {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// moveCounts adds the counts to total, and resets them.
func (d *delivery) moveCounts(total *deliveryCounts) {
	d.mu.Lock()
	defer d.mu.Unlock()
	total.messages += d.counts.messages
	total.bytes += d.counts.bytes
	total.lag.merge(&d.counts.lag)
	d.counts = deliveryCounts{}
}
