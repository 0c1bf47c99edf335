package wire

import "github.com/tiercache/tiercache/driver"

var (
	heartbeatScript   = newScript("clock", "heartbeat")
	checkAccessScript = newScript("check_access")
	clusterScript     = newScript("cluster")
	replicationScript = newScript("replication_id")
)

// HeartbeatReply is a primary's answer to a heartbeat.
type HeartbeatReply struct {
	Time Micros
	// ReplicationID is the server's replication id. It changes in a failover or a restart,
	// which is when Redis may have forgotten a write. It is empty if the server does
	// not report one.
	ReplicationID string
	// PredecessorID is the replication id of the primary that this server took over from, if any.
	PredecessorID string
	// Subscribed is whether the node's subscription is on the server that replied.
	Subscribed bool
	// Self is the primary's own line of CLUSTER NODES. It is set only on Cluster, and
	// only if scripts may call CLUSTER.
	Self ClusterNode
}

// Heartbeat asks for a HeartbeatReply from the primary that holds key. If nonce is
// not empty, the script also publishes it on echo, the subscription's own channel.
// echo is empty if there is no subscription yet.
func Heartbeat(key, echo, nonce string, cluster bool) Request {
	return heartbeatScript.on(key, echo, nonce, flag(cluster))
}

// ParseHeartbeatReply reads the reply to Heartbeat.
func ParseHeartbeatReply(reply driver.Reply) (HeartbeatReply, error) {
	f, err := Fields(reply, 5)
	if err != nil {
		return HeartbeatReply{}, err
	}
	heartbeat := HeartbeatReply{Time: Micros(f[0].Int), ReplicationID: f[1].Text, PredecessorID: f[4].Text, Subscribed: f[2].Int > 0}
	if f[3].Text != "" {
		heartbeat.Self, err = parseClusterNode(f[3].Text)
	}
	return heartbeat, err
}

// ReplicationID asks a server for the [HeartbeatReply.ReplicationID] alone, as text.
func ReplicationID(key string) Request { return replicationScript.on(key) }

// CheckAccess tries, on a probe key, the commands that the other scripts use only
// occasionally. An ACL that forbids one of them is then found at once, and not on
// first use.
func CheckAccess(key, echo string) Request { return checkAccessScript.on(key, echo) }

// ViewCluster asks the primary that holds key for its view of the Cluster. The reply
// is nil if scripts may not call CLUSTER.
func ViewCluster(key string) Request { return clusterScript.on(key) }

// ClusterNodes is ViewCluster without a script.
func ClusterNodes(key string) driver.Command {
	return driver.Command{Args: []string{"CLUSTER", "NODES"}, KeyAt: 1, Route: key}
}
