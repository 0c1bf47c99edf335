package server

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

// startTimeout is generous, since the machine may be starved of CPU.
const startTimeout = time.Minute

// startProcess runs a program, and returns once it has logged readyText. The process
// gets SIGTERM when ctx ends or stop is called, because a kill would leave its
// children running. stop waits for it to exit.
func startProcess(ctx context.Context, readyText, path string, args ...string) (stop func(), err error) {
	ctx, cancel := context.WithCancel(ctx)
	ready := make(chan struct{})
	log := &startupLog{readyText: []byte(readyText), ready: ready}
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	endWithParent(cmd)

	var runErr error
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		// Linux signals the child when the thread that started it ends, so keep that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		runErr = cmd.Run()
	}()
	stop = func() {
		cancel()
		<-exited
	}

	select {
	case <-ready:
		return stop, nil
	case <-exited:
	case <-time.After(startTimeout):
	}
	stop()
	return nil, errors.Join(fmt.Errorf("%v did not start:\n%s", cmd, bytes.TrimSpace(log.text)), runErr)
}

// startupLog keeps a program's output until it is ready, and discards the rest.
type startupLog struct {
	text      []byte
	readyText []byte
	ready     chan struct{} // nil once closed
}

func (l *startupLog) Write(p []byte) (int, error) {
	if l.ready != nil {
		if l.text = append(l.text, p...); bytes.Contains(l.text, l.readyText) {
			close(l.ready)
			l.ready = nil
		}
	}
	return len(p), nil
}
