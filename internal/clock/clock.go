// Package clock reads the monotonic clock as an integer, which fits in an
// atomic and which no change to the wall clock can move.
package clock

import (
	"math"
	"sync/atomic"
	"time"
)

// Time is an instant in this process, in nanoseconds from an arbitrary start.
type Time int64

const (
	// LongAgo is before every reading of the clock.
	LongAgo Time = math.MinInt64 / 2
	// Never is after every reading of the clock.
	Never Time = math.MaxInt64
)

// Forever is the time until Never.
const Forever time.Duration = math.MaxInt64

var start = time.Now()

// Now reads the clock itself. A cached reading would lie after a pause.
func Now() Time { return Time(time.Since(start)) }

// Add returns t+d, or Never if d is Forever or the sum is out of range. LongAgo
// stays LongAgo, however much is added: what has not happened starts no period.
func (t Time) Add(d time.Duration) Time {
	sum := t + Time(d)
	switch {
	case t == LongAgo:
		return LongAgo
	case d == Forever || d > 0 && sum < t:
		return Never
	}
	return sum
}

// Sub returns t-u, or Forever if t is Never.
func (t Time) Sub(u Time) time.Duration {
	if t == Never {
		return Forever
	}
	return time.Duration(t - u)
}

// Atomic is a Time that goroutines share. Its zero value is LongAgo.
type Atomic struct{ sinceLongAgo atomic.Int64 }

// Load returns the time.
func (a *Atomic) Load() Time { return LongAgo + Time(a.sinceLongAgo.Load()) }

// Store sets the time.
func (a *Atomic) Store(t Time) { a.sinceLongAgo.Store(int64(t - LongAgo)) }

// Advance sets the time to t, unless it is already later.
func (a *Atomic) Advance(t Time) {
	for old := a.Load(); old < t && !a.CompareAndSwap(old, t); {
		old = a.Load()
	}
}

// CompareAndSwap sets the time to t if it is still old.
func (a *Atomic) CompareAndSwap(old, t Time) bool {
	return a.sinceLongAgo.CompareAndSwap(int64(old-LongAgo), int64(t-LongAgo))
}
