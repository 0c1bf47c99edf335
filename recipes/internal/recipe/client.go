// Package recipe holds what the recipes share: the checks of names and options,
// batched calls with a timeout, and changes that take effect at most once.
package recipe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tiercache/tiercache/driver"
	"github.com/tiercache/tiercache/internal/link"
	"github.com/tiercache/tiercache/internal/task"
	"github.com/tiercache/tiercache/internal/wire"
)

// migrationPause is the wait before a retry when a Cluster slot is migrating, and
// a script's keys are split between two primaries.
const migrationPause = 10 * time.Millisecond

// Config is what every recipe is opened with.
type Config struct {
	Conn         driver.Conn
	Recipe, Name string
	Prefix       string        // zero means "tc"
	Timeout      time.Duration // zero means 2 s
}

// Client runs the scripts of one opened recipe, such as a named counter. Family names
// that recipe's keys in Redis. A Client is safe for concurrent use.
type Client struct {
	Conn    driver.Conn
	Family  wire.Family
	Timeout time.Duration

	errTimeout error // the error of a call that times out
	links      links
	clock      link.ServerClock
	sequences  sequences

	reads, changes, urgentChanges link.Flow
}

// Open returns a Client. optionErrs are the results of the recipe's checks of its own
// options. Open reports them together with any errors in config. It does not fail
// because Redis is unreachable.
func Open(ctx context.Context, config Config, optionErrs ...error) (*Client, error) {
	prefix := cmp.Or(config.Prefix, "tc")
	c := &Client{
		Conn:    config.Conn,
		Family:  wire.Family{Prefix: wire.Prefix(prefix), Recipe: config.Recipe, Name: config.Name},
		Timeout: cmp.Or(config.Timeout, 2*time.Second),
	}
	c.links = links{conn: c.Conn, prefix: c.Family.Prefix, timeout: c.Timeout, byGroup: map[group]*link.Link{}}
	c.urgentChanges.Urgent = true
	c.errTimeout = fmt.Errorf("no answer from Redis within %v", c.Timeout)

	err := errors.Join(
		wire.CheckName("the name", config.Name),
		wire.CheckName("Options.Prefix", prefix),
		CheckDuration("Options.RedisTimeout", c.Timeout, time.Millisecond, time.Minute),
		errors.Join(optionErrs...),
	)
	if err == nil {
		err = c.checkConn(ctx)
	}
	if err != nil {
		return nil, c.Error(fmt.Errorf("open: %w", err))
	}
	return c, nil
}

// checkConn fails only if the connection is nil or unsuitable, or ctx has ended. It
// ignores other errors, since Redis may just be down. On Cluster it also reads the
// layout.
func (c *Client) checkConn(ctx context.Context) error {
	if c.Conn == nil {
		return errors.New("conn is nil; pass goredisconn.New(client) or rueidisconn.New(client)")
	}
	limited, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	err := link.DoWithin(limited, c.Timeout, c.Conn.Check)
	if errors.Is(err, driver.ErrUnsuitable) {
		return err
	}
	if err == nil && c.Conn.Cluster() {
		c.links.readLayout(limited)
	}
	return context.Cause(ctx)
}

// run sends requests, retries those whose slot is migrating, and returns a reply for
// each. It sends nothing once ctx has ended.
func (c *Client) run(ctx context.Context, flow *link.Flow, requests ...wire.Request) []driver.Reply {
	if ctx.Err() != nil {
		return slices.Repeat([]driver.Reply{{Err: context.Cause(ctx)}}, len(requests))
	}
	replies := c.links.run(ctx, flow, requests)
	for i := range replies {
		if replies[i].Err != nil && ctx.Err() != nil {
			replies[i].Err = context.Cause(ctx)
		}
	}
	c.retryMigrating(ctx, flow, requests, replies)
	return replies
}

// retryMigrating replaces each reply that says that its slot is migrating.
func (c *Client) retryMigrating(ctx context.Context, flow *link.Flow, requests []wire.Request, replies []driver.Reply) {
	for {
		var indexes []int
		var again []wire.Request
		for i, reply := range replies {
			if link.HasCode(reply.Err, "TRYAGAIN") {
				indexes, again = append(indexes, i), append(again, requests[i])
			}
		}
		if len(again) == 0 {
			return
		}
		if task.Sleep(ctx, migrationPause) == nil {
			for n, reply := range c.links.run(ctx, flow, again) {
				replies[indexes[n]] = reply
			}
		}
		for _, i := range indexes {
			if replies[i].Err != nil && ctx.Err() != nil {
				replies[i].Err = fmt.Errorf("its slot is being moved between primaries: %w", context.Cause(ctx))
			}
		}
	}
}

// Error wraps err with the recipe's kind and name. It returns nil if err is nil.
func (c *Client) Error(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("tiercache: %s %.200q: %w", c.Family.Recipe, c.Family.Name, err)
}

// KeyError is like Error, and adds the key.
func (c *Client) KeyError(key string, err error) error {
	if err == nil {
		return nil
	}
	return c.Error(fmt.Errorf("key %.200q: %w", key, err))
}
