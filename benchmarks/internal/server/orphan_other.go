//go:build !linux

package server

import "os/exec"

func endWithParent(*exec.Cmd) {}
