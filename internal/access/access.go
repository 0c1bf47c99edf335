// Package access checks that a Redis client and its server allow all that a node needs,
// and says what to change if they do not. It also finds the [Limits] of a server that
// differs from plain Redis, so that the node can work within them.
package access

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/tiercache/tiercache/driver"
	"github.com/tiercache/tiercache/internal/link"
	"github.com/tiercache/tiercache/internal/wire"
)

// Check tests the client's settings, and then the commands that a node needs but its
// first heartbeat would not use. Each of the two steps may take up to timeout.
func Check(ctx context.Context, conn driver.Conn, timeout time.Duration, prefix wire.Prefix, node wire.NodeID) error {
	if err := link.DoWithin(ctx, timeout, conn.Check); err != nil {
		return err
	}
	commands := []driver.Command{wire.CheckAccess(prefix.Probe(rand.Uint32()), prefix.Echo(node, 0)).InFull()}
	if !conn.Cluster() {
		// This shows whether the server is part of a Cluster after all. The keys are
		// in two slots, so a Cluster's server refuses them whichever slots it owns.
		commands = append(commands, driver.Command{Args: []string{"MGET", prefix.Probe(0), prefix.Probe(1)}, KeyAt: 1})
	}
	return link.DoWithin(ctx, timeout, func(ctx context.Context) error {
		for _, reply := range conn.Do(ctx, commands) {
			if reply.Err != nil {
				return reply.Err
			}
		}
		return nil
	})
}

// temporary lists the error replies that go away without a change to the client.
var temporary = []string{
	"LOADING", "BUSY", "CLUSTERDOWN", "TRYAGAIN", "MASTERDOWN", "OOM", "MISCONF", "NOREPLICAS", "max number of clients",
}

const pubSubCure = "the server, or a proxy before it, has no pub/sub to carry invalidations; connect to Redis itself"

// cures says what to change for an error reply that contains one of these phrases. The
// first match wins.
var cures = []struct {
	phrases []string
	cure    string
}{
	{[]string{"NOAUTH", "WRONGPASS", "AUTH"}, "check the client's user name and password"},
	{[]string{"NOPERM", "ACL", "user executing the script"}, "give the ACL user the keys ~PREFIX:*, the channels &PREFIX:* and the commands listed in docs/operations.md"},
	{[]string{"READONLY"}, "the client is connected to a replica; point it at the primary"},
	{[]string{"CROSSSLOT", "MOVED"}, "the server is part of a Cluster; use a Cluster client"},
	{[]string{"subscribe:"}, pubSubCure},
	{[]string{"cluster support disabled"}, "the server is not part of a Cluster; use a standalone or Sentinel client"},
}

// Permanent returns err, with advice on what to change, if retrying will not make it go
// away. Otherwise it returns nil. conn is the connection that returned err.
func Permanent(conn driver.Conn, err error) error {
	if errors.Is(err, driver.ErrUnsuitable) || errors.Is(err, errNoPubSub) {
		return err
	}
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	if badCertificate || notTLS {
		return fmt.Errorf("%w: check the client's TLS settings", err)
	}

	// Redis 6 puts its own words about the script before the error's code, so the
	// code can be anywhere in the text.
	mentions := func(phrase string) bool { return strings.Contains(err.Error(), phrase) }
	if !link.Answered(err) || slices.ContainsFunc(temporary, mentions) {
		return nil
	}
	// From a Cluster client, a redirection is temporary: the client could not follow it, for
	// example because a shard is down.
	if conn.Cluster() && (link.HasCode(err, "MOVED") || link.HasCode(err, "ASK")) {
		return nil
	}
	for _, c := range cures {
		if slices.ContainsFunc(c.phrases, mentions) {
			return fmt.Errorf("%w: %s", err, c.cure)
		}
	}
	return fmt.Errorf("%w: the server must be Redis 6.2 or later, or Valkey, with scripts and pub/sub", err)
}
