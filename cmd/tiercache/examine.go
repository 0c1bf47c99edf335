package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/internal/access"
	"github.com/tiercache/tiercache/internal/cli"
)

// facts is what one primary has told of itself. Texts that hold an error are empty for none.
type facts struct {
	prefix      string
	failsOver   bool   // it is under Sentinel or in a Cluster
	unreachable string // if set, nothing below is

	hello        map[string]any
	info, config map[string]string // empty if forbidden

	unassignedSlots int // in the whole Cluster, so every primary reports the same number

	denied       []string // the ACL rules that the user lacks
	writeRefusal string   // for any other reason than the ACL
	roundTrip    time.Duration
	pubSubError  string
	limits       access.Limits
	limitsError  string

	feeds      []feed // only on the primary that holds their list
	feedsError string

	caches []finding // about modes and the audit; only on the primary through which the nodes were asked
}

// settings are asked for one at a time, since Redis 6.2 takes no more.
var settings = []string{
	"maxmemory", "maxmemory-policy", "client-output-buffer-limit", "save", "appendonly", "cluster-require-full-coverage",
}

func (d *deployment) examine(ctx context.Context, p *primary) facts {
	f := facts{prefix: string(d.prefix), failsOver: d.Sentinel() || d.conn.Cluster(), hello: p.hello, config: map[string]string{}}
	if p.err != nil {
		f.unreachable = d.Cause(p.err)
		return f
	}

	f.unassignedSlots = d.unassignedSlots

	pipeline := p.client.Pipeline()
	info := pipeline.Info(ctx)
	var config []*redis.MapStringStringCmd
	for _, name := range settings {
		config = append(config, pipeline.ConfigGet(ctx, name))
	}
	trials := map[string]*redis.Cmd{}
	for rule, args := range d.trials(p) {
		trials[rule] = pipeline.Do(ctx, args...)
	}
	if _, err := within(ctx, d, func(ctx context.Context) ([]redis.Cmder, error) { return execute(ctx, pipeline) }); err != nil {
		f.unreachable = d.Cause(err)
		return f
	}

	f.info = parseInfo(info.Val())
	for i, name := range settings {
		if value, ok := config[i].Val()[name]; ok {
			f.config[name] = value
		}
	}
	// Scripts can read the clock without TIME, if they may change an expiry.
	if trials["+pexpireat"].Err() == nil && trials["+persist"].Err() == nil {
		delete(trials, "+time")
	}
	delete(trials, "+pexpireat")
	delete(trials, "+persist")
	for rule, trial := range trials {
		if missing := d.missingRule(rule, trial.Err()); missing != "" && !slices.Contains(f.denied, missing) {
			f.denied = append(f.denied, missing)
		}
	}
	if err := trials["+set"].Err(); err != nil && !errors.Is(err, redis.Nil) && d.missingRule("+set", err) == "" {
		f.writeRefusal = d.Cause(err)
	}

	var err error
	if f.roundTrip, err = d.timeHeartbeat(ctx, p); err != nil {
		f.pubSubError = d.Cause(err)
		if missing := d.missingRule("+subscribe", err); cli.Mentions(err, "'subscribe'") && !slices.Contains(f.denied, missing) {
			f.denied = append(f.denied, missing)
		}
	}
	prober := access.Prober{Conn: d.conn, Timeout: d.timeout, Key: d.unusedKey(p)}
	if f.limits, err = prober.Survey(ctx, d.prefix.Echo(d.id, 0)); err != nil {
		f.limitsError = d.Cause(err)
	}
	if p.holdsFeeds {
		if f.feeds, err = d.readFeeds(ctx); err != nil {
			f.feedsError = d.Cause(err)
		}
	}
	slices.Sort(f.denied)
	return f
}

// unusedKey returns a probe key on p that no heartbeat deletes.
func (d *deployment) unusedKey(p *primary) string {
	key := d.prefix.Probe(rand.Uint32())
	if d.conn.Cluster() {
		key += "{" + p.key + "}"
	}
	return key
}

// trials returns, for each ACL rule that a node needs, a command that needs it
// too and changes nothing: its keys do not exist, and nobody hears its channel.
func (d *deployment) trials(p *primary) map[string][]any {
	entry := d.prefix.Cache("doctor-"+d.id.String()) + "{" + p.key + "}"
	channel := d.prefix.Echo(d.id, 0)
	trials := map[string][]any{
		"+eval":          {"EVAL", "return 0", 1, entry},
		"+evalsha":       {"EVALSHA", strings.Repeat("0", 40), 1, entry},
		"+get":           {"GET", entry},
		"+mget":          {"MGET", entry},
		"+set":           {"SET", entry, "", "XX"},
		"+setrange":      {"SETRANGE", entry, 0, ""},
		"+del":           {"DEL", entry},
		"+pttl":          {"PTTL", entry},
		"+time":          {"TIME"},
		"+zadd":          {"ZADD", p.key, "XX", 0, "x"},
		"+zrem":          {"ZREM", p.key, "x"},
		"+zscore":        {"ZSCORE", p.key, "x"},
		"+zrange":        {"ZRANGE", p.key, 0, 0},
		"+zrangebyscore": {"ZRANGEBYSCORE", p.key, 0, 0},
		"+publish":       {"PUBLISH", channel, ""},
		"+pexpireat":     {"PEXPIREAT", entry, 1},
		"+persist":       {"PERSIST", entry},
	}
	if d.conn.Cluster() {
		trials["+ping"], trials["+cluster|nodes"] = []any{"PING"}, []any{"CLUSTER", "NODES"}
	}
	return trials
}

// missingRule returns the ACL rule for want of which a command failed, if any.
func (d *deployment) missingRule(command string, err error) string {
	switch {
	case !cli.Mentions(err, "NOPERM", "unknown command"):
		return ""
	case !cli.Mentions(err, "to access"):
		return command
	case cli.Mentions(err, "channel"):
		return fmt.Sprintf("&%s:*", d.prefix)
	}
	return fmt.Sprintf("~%s:*", d.prefix)
}

// execute fails only if a command had no answer. Refusals stay with their commands.
func execute(ctx context.Context, pipeline redis.Pipeliner) ([]redis.Cmder, error) {
	commands, _ := pipeline.Exec(ctx)
	for _, command := range commands {
		if _, refused := errors.AsType[redis.Error](command.Err()); command.Err() != nil && !refused {
			return nil, command.Err()
		}
	}
	return commands, nil
}

func parseInfo(reply string) map[string]string {
	info := map[string]string{}
	for line := range strings.Lines(reply) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			info[name] = value
		}
	}
	return info
}

// timeHeartbeat times one heartbeat, from the script to the subscription.
func (d *deployment) timeHeartbeat(ctx context.Context, p *primary) (time.Duration, error) {
	s, err := d.subscribe(ctx, p, d.prefix.Bus(), func(string) {})
	if err != nil {
		return 0, err
	}
	defer s.Close()
	start := time.Now()
	if err := d.heartbeat(ctx, p, s); err != nil {
		return 0, err
	}
	return time.Since(start), nil
}
