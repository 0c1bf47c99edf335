package server

import (
	"context"
	"errors"
	"regexp"
	"strconv"
	"time"
)

// Usage is a server's own count of the work that it has done.
type Usage struct {
	// Commands counts GET and MGET.
	Commands int64
	// Found counts the keys that any command looked up and found.
	Found int64
	// CPU is user and system time together.
	CPU time.Duration
}

// Since returns the work that was done after earlier.
func (u Usage) Since(earlier Usage) Usage {
	return Usage{u.Commands - earlier.Commands, u.Found - earlier.Found, u.CPU - earlier.CPU}
}

var usageFields = regexp.MustCompile(`(?m)^(cmdstat_m?get|keyspace_hits|used_cpu_sys|used_cpu_user):(?:calls=)?([\d.]+)`)

// Usage returns the counts since the server started.
func (s *Server) Usage(ctx context.Context) (Usage, error) {
	info, err := s.Admin.Info(ctx, "all").Result()
	if err != nil {
		return Usage{}, err
	}
	var u Usage
	for _, m := range usageFields.FindAllStringSubmatch(info, -1) {
		v, err := strconv.ParseFloat(m[2], 64)
		if err != nil {
			return Usage{}, err
		}
		switch m[1] {
		case "keyspace_hits":
			u.Found = int64(v)
		case "used_cpu_sys", "used_cpu_user":
			u.CPU += time.Duration(v * float64(time.Second))
		default:
			u.Commands += int64(v)
		}
	}
	if u.CPU == 0 {
		return Usage{}, errors.New("the server's INFO does not give its CPU time")
	}
	return u, nil
}
