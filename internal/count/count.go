// Package count has a counter that is cheap enough to bump on every L1 hit.
package count

import (
	"sync/atomic"
	"unsafe"
)

const stripeBits = 6

// A Striped is a counter that cores can add to without contending. The zero value is ready to use.
type Striped struct {
	stripes [1 << stripeBits]struct {
		atomic.Uint64
		_ [56]byte // fills the cache line
	}
}

// Inc adds one. It picks a stripe by where the goroutine's stack is. That takes a fraction of the
// time of a sync.Pool, by which striped counters usually tell cores apart.
func (c *Striped) Inc() {
	const goldenRatio = 0x9e3779b97f4a7c15
	var onStack byte
	c.stripes[uint64(uintptr(unsafe.Pointer(&onStack)))*goldenRatio>>(64-stripeBits)].Add(1)
}

// Value returns the count.
func (c *Striped) Value() (n uint64) {
	for i := range c.stripes {
		n += c.stripes[i].Load()
	}
	return n
}
