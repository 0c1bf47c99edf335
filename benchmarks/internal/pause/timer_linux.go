package pause

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A Timer lets one goroutine sleep. It waits for a timerfd in Go's network poller,
// so it neither spins nor holds a thread.
type Timer struct {
	fd   int // kept apart, since File.Fd may make the file blocking
	file *os.File
}

// NewTimer returns a timer that the caller must close.
func NewTimer() (*Timer, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("timerfd_create", err)
	}
	return &Timer{fd, os.NewFile(uintptr(fd), "timerfd")}, nil
}

// Until returns at the given time, and never before it.
func (t *Timer) Until(when time.Time) {
	left := time.Until(when)
	if left <= 0 {
		return
	}
	// A busy program seldom polls the network, but does run its timers, so the read
	// also has a deadline.
	if unix.TimerfdSettime(t.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(left))}, nil) == nil && t.file.SetReadDeadline(when) == nil {
		var expirations [8]byte
		_, _ = t.file.Read(expirations[:])
	}
	time.Sleep(time.Until(when)) // Time is left only if a call above failed.
}

// Close frees the timer.
func (t *Timer) Close() { _ = t.file.Close() }
