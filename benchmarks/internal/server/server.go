// Package server runs Redis and nginx on loopback, and Redis behind a faulty network
// if need be.
package server

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/internal/test/redisproc"
)

// Program is a Redis server's executable.
type Program struct {
	path string
	// Version is such as "Redis 7.0.15".
	Version string
	// Major is the first number of the version.
	Major int
}

var versionLine = regexp.MustCompile(`^(?:(\w+) )?[Ss]erver v=((\d+)[\d.]*)`)

// Find returns the program that TIERCACHE_REDIS_SERVER names, or else redis-server.
func Find(ctx context.Context) (Program, error) {
	path, err := redisproc.Program()
	if err != nil {
		return Program{}, err
	}
	out, err := exec.CommandContext(ctx, path, "--version").Output()
	if err != nil {
		return Program{}, fmt.Errorf("%s --version: %w", path, err)
	}
	m := versionLine.FindStringSubmatch(string(out))
	if m == nil {
		return Program{}, fmt.Errorf("%s is not a Redis server: its version is %.80q", path, out)
	}
	major, err := strconv.Atoi(m[3])
	return Program{path: path, Version: cmp.Or(m[1], "Valkey") + " " + m[2], Major: major}, err
}

// Server is one Redis process, which saves nothing.
type Server struct {
	Addr  string
	Admin *redis.Client

	process     *redisproc.Process
	releasePort func()
}

// Start returns once the server listens. The server is killed if ctx ends. The
// options are the program's own.
func (p Program) Start(ctx context.Context, options ...string) (_ *Server, err error) {
	var s Server
	s.releasePort, err = redisproc.OnFreePort(func(port int) (err error) {
		s.Addr = redisproc.Addr(port)
		// The unusual file name keeps the server from loading a dump.rdb in the working directory.
		args := []string{"--bind", redisproc.Loopback, "--port", strconv.Itoa(port), "--save", "", "--dbfilename", "never-saved.rdb"}
		s.process, err = redisproc.Start(exec.CommandContext(ctx, p.path, append(args, options...)...))
		return err
	})
	if err != nil {
		return nil, err
	}
	s.Admin = redis.NewClient(&redis.Options{Addr: s.Addr})
	return &s, nil
}

// Stop ends the process and waits for it.
func (s *Server) Stop() {
	_ = s.Admin.Close()
	s.process.Kill()
	s.releasePort()
}
