//go:build !linux

package pause

import "time"

// A Timer lets one goroutine sleep, as precisely as the Go runtime does.
type Timer struct{}

// NewTimer returns a timer that the caller must close.
func NewTimer() (*Timer, error) { return new(Timer), nil }

// Until returns at the given time, and never before it.
func (*Timer) Until(when time.Time) { time.Sleep(time.Until(when)) }

// Close frees the timer.
func (*Timer) Close() {}
