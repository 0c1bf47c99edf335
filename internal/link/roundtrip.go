package link

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/tiercache/tiercache/driver"
	"github.com/tiercache/tiercache/internal/wire"
)

var errReplyLength = errors.New("the reply for several keys has the wrong length")

// roundTrip sends a pipeline's calls, and returns a reply for each.
func (l *Link) roundTrip(ctx context.Context, calls []*Call) []driver.Reply {
	style := style{scriptReads: l.rules.ScriptReads.Load(), oneKeyPerScript: l.rules.OneKeyPerScript.Load()}
	groups := l.group(calls, style)
	replies := l.sendGroups(ctx, groups, style)

	// A hosted database can become sharded while a node runs. The merged scripts that it
	// then refuses have not run, so their calls are sent again, each as its own command.
	var again []*Call
	for i, g := range groups {
		if len(g) > 1 && style.isScript(g[0]) && crossSlot(replies[i].Err) {
			again = append(again, g...)
		}
	}
	perCall := splitReplies(groups, replies, len(calls))
	if len(again) > 0 {
		l.rules.OneKeyPerScript.Store(true)
		for i, reply := range l.sendGroups(ctx, slices.Collect(slices.Chunk(group(again), 1)), style) {
			perCall[again[i].index] = reply
		}
	}
	return perCall
}

// A style is the Rules as they stood when a round trip began.
type style struct{ scriptReads, oneKeyPerScript bool }

func (s style) isScript(c *Call) bool { return s.scriptReads || !c.isRead() }

// sendGroups returns a reply for each group.
func (l *Link) sendGroups(ctx context.Context, groups []group, style style) []driver.Reply {
	commands := make([]driver.Command, len(groups))
	for i, g := range groups {
		commands[i] = l.command(g, style)
	}
	replies := l.sendToPrimary(ctx, commands)

	// Redis forgets its scripts in a restart, a failover or a SCRIPT FLUSH. Scripts
	// that it no longer knows are sent again with their source.
	var retries []driver.Command
	var retried []int
	for i, g := range groups {
		if style.isScript(g[0]) && noScript(replies[i].Err) {
			retries, retried = append(retries, g.request().InFull()), append(retried, i)
		}
	}
	if len(retries) > 0 {
		for i, reply := range l.sendToPrimary(ctx, retries) {
			replies[retried[i]] = reply
		}
	}
	return replies
}

// sendToPrimary sends commands in one pipeline. After Rules.CheckPrimary, it fails them
// all if a replica or a replaced primary answered. It does not retry. After a replica's answer
// the driver has already tried other connections, and ErrReplaced is left to attemptFailed.
func (l *Link) sendToPrimary(ctx context.Context, commands []driver.Command) []driver.Reply {
	key := l.rules.primaryCheck.Load()
	if key == nil {
		return l.conn.Do(ctx, commands)
	}
	checks, askID := []driver.Command{{Args: []string{"DEL", *key}, KeyAt: 1}}, l.rules.anyReplaced()
	if askID {
		checks = append(checks, wire.ReplicationID(*key).InFull())
	}
	replies := l.conn.Do(ctx, slices.Concat(checks, commands))
	switch {
	case HasCode(replies[0].Err, "READONLY"):
		return slices.Repeat(replies[:1], len(commands))
	case askID && l.rules.IsReplaced(replies[1].Text):
		return slices.Repeat([]driver.Reply{{Err: ErrReplaced}}, len(commands))
	}
	return replies[len(checks):]
}

// splitReplies turns the groups' replies into one for each of their n calls.
func splitReplies(groups []group, replies []driver.Reply, n int) []driver.Reply {
	switch {
	case len(groups) == n:
		return replies
	case len(groups) == 1 && len(replies[0].Array) == n:
		return replies[0].Array
	}
	perCall := make([]driver.Reply, n)
	for i, g := range groups {
		g.splitReply(replies[i], perCall)
	}
	return perCall
}

// A group is a set of calls that are sent as one command.
type group []*Call

// group merges the reads into one MGET, and the mergeable runs of each script into
// one run, which is far less work for both the client and the server. On Cluster
// it merges nothing, because the keys of one command must share a slot.
func (l *Link) group(calls []*Call, style style) (groups []group) {
	var open []int // indexes of the groups that have room: at most one for reads and one per script
	for i, c := range calls {
		alone := calls[i : i+1 : i+1]
		if l.cluster || style.oneKeyPerScript && style.isScript(c) || !c.isRead() && !c.request.Mergeable() {
			groups = append(groups, alone)
			continue
		}
		o := slices.IndexFunc(open, func(g int) bool { return groups[g][0].request.Script == c.request.Script })
		if o < 0 {
			groups, open = append(groups, alone), append(open, len(groups))
			continue
		}
		g := &groups[open[o]]
		if *g = append(*g, c); style.isScript(c) && len(*g) == wire.MaxMerged {
			open = slices.Delete(open, o, o+1)
		}
	}
	return groups
}

func (c *Call) isRead() bool { return c.request.Script == nil }

func (g group) reads() bool { return g[0].isRead() }

func (g group) request() wire.Request {
	if g.reads() {
		return wire.Read(g.appendKeys(nil)...)
	}
	return wire.Merge(len(g), func(i int) wire.Request { return g[i].request })
}

func (g group) appendKeys(to []string) []string {
	for _, c := range g {
		to = append(to, c.key)
	}
	return to
}

// command returns the command for g. The first time that a script is used, its
// source is sent, which saves the round trip that a NOSCRIPT error would cost.
func (l *Link) command(g group, style style) driver.Command {
	if !style.isScript(g[0]) {
		l.rules.NotePlainRead()
		args := append(make([]string, 0, 1+len(g)), "MGET")
		if len(g) == 1 {
			args[0] = "GET"
		}
		return driver.Command{Args: g.appendKeys(args), KeyAt: 1}
	}
	request := g.request()
	if _, loaded := l.loaded.LoadOrStore(request.Script, struct{}{}); !loaded {
		return request.InFull()
	}
	return request.BySHA()
}

// splitReply stores in perCall the reply that each of g's calls would have had if
// it had been sent alone.
func (g group) splitReply(reply driver.Reply, perCall []driver.Reply) {
	for i, c := range g {
		switch {
		case len(g) == 1 || reply.Err != nil:
			perCall[c.index] = reply
		case len(reply.Array) != len(g):
			perCall[c.index].Err = errReplyLength
		default:
			perCall[c.index] = reply.Array[i]
		}
	}
}

func noScript(err error) bool { return HasCode(err, "NOSCRIPT") }

// crossSlot reports whether err refuses a command for having keys in two slots.
// Services word that in several ways.
func crossSlot(err error) bool {
	return err != nil && Answered(err) && (HasCode(err, "CROSSSLOT") || strings.Contains(err.Error(), "same slot"))
}

// HasCode reports whether err is an error reply from Redis that starts with code.
func HasCode(err error, code string) bool {
	refusal, ok := errors.AsType[driver.ServerError](err)
	return ok && strings.HasPrefix(string(refusal), code)
}
