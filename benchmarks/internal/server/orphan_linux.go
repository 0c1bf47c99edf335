package server

import (
	"os/exec"
	"syscall"
)

// endWithParent ends the program even if this process is killed, or panics.
func endWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
}
