package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tiercache/tiercache/internal/invalidate"
	"github.com/tiercache/tiercache/internal/wire"
)

const (
	mebibyte = 1 << 20
	// Redis's own limits for a subscriber.
	defaultHardLimit, defaultSoftLimit = 32 * mebibyte, 8 * mebibyte
	// slowRoundTrip is half of the default RedisTimeout.
	slowRoundTrip = 250 * time.Millisecond

	againCure  = "mend any serious finding, and run doctor again"
	evictCure  = "CONFIG SET maxmemory-policy allkeys-lfu, or volatile-lfu if Redis also holds data that must stay"
	bufferCure = `CONFIG SET client-output-buffer-limit "pubsub 32mb 8mb 60"`
)

// diagnose checks the facts against the advice in docs/operations.md.
func (f facts) diagnose() (findings []finding) {
	add := func(check string, found finding) {
		found.Check = check
		findings = append(findings, found)
	}
	if f.unreachable != "" {
		add("connection", serious.says("%s", f.unreachable).cure("restart this primary, or fail over to its replica"))
		return findings
	}
	add("version", f.version())
	add("acl", f.acl())
	add("writes", f.writes())
	add("memory", f.memory())
	add("buffers", f.buffers())
	add("replication", f.replication())
	add("persistence", f.persistence())
	if f.hello["mode"] == "cluster" {
		add("coverage", f.coverage())
	}
	add("pub/sub", f.pubSub())
	for _, found := range f.limitsFound() {
		add("limits", found)
	}
	if f.feedsError != "" {
		add("feed", unknown.says("the list of change feeds could not be read: %s", f.feedsError).cure(againCure))
	}
	for _, feed := range f.feeds {
		add("feed", feed.diagnose())
	}
	return append(findings, f.caches...)
}

// hidden is the finding for a setting that the user's ACL does not let doctor read.
func hidden(what, rule string) finding {
	return unknown.says("Redis does not show this user %s", what).
		cure(fmt.Sprintf("run doctor as a user with %s, or look in the provider's console", rule))
}

func (f facts) version() finding {
	if version := f.info["kvrocks_version"]; version != "" {
		return healthy.says("Kvrocks %s", version) // it calls itself Redis 4, but has the later commands
	}
	greeted, _ := f.hello["version"].(string)
	version := cmp.Or(greeted, f.info["redis_version"])
	var major, minor int
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err != nil {
		return hidden("its version", "+info")
	}
	name := "Redis"
	if f.hello["server"] == "valkey" {
		name = "Valkey"
	}
	if major < 6 || major == 6 && minor < 2 {
		return serious.says("%s %s is too old", name, version).cure("upgrade to Redis 6.2 or later, or Valkey")
	}
	return healthy.says("%s %s", name, version)
}

func (f facts) acl() finding {
	switch rules := strings.Join(f.denied, " "); {
	case rules != "":
		return serious.says("this user lacks %s", rules).
			cure("ACL SETUSER USER " + rules + " on every server, and undo any rename-command")
	case len(f.info) == 0:
		return warning.says("this user lacks +info, so a node takes every lost subscription for a failover").
			cure("ACL SETUSER USER +info on every server")
	}
	return healthy.says("this user has all that a node needs for prefix %v", text(f.prefix))
}

// writeCures maps the code at the start of Redis's error to its cure.
var writeCures = map[string]string{
	"OOM":         "raise maxmemory, or " + evictCure,
	"READONLY":    "give the nodes the primary's address",
	"NOREPLICAS":  "bring the replicas back, or lower min-replicas-to-write",
	"MISCONF":     `mend the disk that Redis saves to, or CONFIG SET save ""`,
	"CLUSTERDOWN": "give every slot a live primary",
}

func (f facts) writes() finding {
	switch code, _, _ := strings.Cut(f.writeRefusal, " "); {
	case code != "":
		return serious.says("refused: %s", f.writeRefusal).cure(cmp.Or(writeCures[code], "see Redis's log"))
	case slices.Contains(f.denied, "+set") || slices.Contains(f.denied, "~"+f.prefix+":*"):
		return unknown.says("the ACL forbids the trial").cure("mend the ACL, and run doctor again")
	}
	return healthy.says("accepted")
}

func (f facts) memory() finding {
	policy := cmp.Or(f.info["maxmemory_policy"], f.config["maxmemory-policy"])
	most, err := strconv.ParseUint(cmp.Or(f.info["maxmemory"], f.config["maxmemory"]), 10, 64)
	switch {
	case policy == "" || err != nil:
		return hidden("maxmemory and maxmemory-policy", "+info")
	case most == 0:
		return warning.says("maxmemory is not set, so Redis grows until the machine is full").
			cure("set maxmemory, with maxmemory-policy allkeys-lfu or volatile-lfu")
	case policy == "noeviction":
		return warning.says("maxmemory-policy is noeviction, so a full Redis caches nothing new").cure(evictCure)
	case policy == "allkeys-random":
		return warning.says("maxmemory-policy allkeys-random can evict the tag set, which makes every entry a miss").cure(evictCure)
	case policy == "volatile-ttl":
		return warning.says("maxmemory-policy volatile-ttl evicts leases first, so loads are not stored").cure(evictCure)
	}
	return healthy.says("maxmemory-policy %s, with maxmemory %s", policy, size(most))
}

func (f facts) buffers() finding {
	_, limits, _ := strings.Cut(f.config["client-output-buffer-limit"], "pubsub ")
	var hard, soft, seconds uint64
	if _, err := fmt.Sscan(limits, &hard, &soft, &seconds); err != nil {
		return hidden("client-output-buffer-limit", "+config|get")
	}
	switch {
	case hard == 0 && soft == 0:
		return warning.says("subscribers have no output buffer limit, so a stopped node can fill Redis's memory").cure(bufferCure)
	case hard > 0 && hard < defaultHardLimit || soft > 0 && soft < defaultSoftLimit:
		return warning.says("a subscriber's limits are low (hard %s, soft %s), so a burst of writes can cost nodes their L1", size(hard), size(soft)).cure(bufferCure)
	}
	return healthy.says("a subscriber's limits are hard %s, soft %s", size(hard), size(soft))
}

func (f facts) replication() finding {
	if f.hello["role"] == "replica" || f.info["role"] == "slave" {
		return serious.says("this is a replica, which nodes refuse").cure(writeCures["READONLY"])
	}
	replicas, err := strconv.Atoi(f.info["connected_slaves"])
	switch {
	case err != nil:
		return hidden("its replicas", "+info")
	case replicas == 0 && f.failsOver:
		return warning.says("no replica can take over from this primary").cure("give it a replica")
	}
	found := healthy.says("a primary with %s", count(replicas, "replica"))
	for i := range min(replicas, len(f.info)) {
		replica := parseInfo(strings.NewReplacer(",", "\n", "=", ":").Replace(f.info["slave"+strconv.Itoa(i)]))
		name, cure := replica["ip"]+":"+replica["port"], "check the replica and its link; if it is promoted meanwhile, clear every cache"
		switch lag, _ := time.ParseDuration(replica["lag"] + "s"); {
		case replica["state"] != "online":
			found = warning.says("replica %s is not yet in step (%s)", name, replica["state"]).cure(cure)
		case lag >= invalidate.Lookback:
			return serious.says("replica %s is %v behind, more than nodes repeat after a failover", name, lag).cure(cure)
		}
	}
	return found
}

func (f facts) persistence() finding {
	switch save, ok := f.config["save"]; {
	case !ok:
		return hidden("whether it saves to disk", "+config|get")
	case save != "" || f.config["appendonly"] == "yes":
		return warning.says("Redis saves to disk, so a restart can bring back entries that were invalidated").
			cure(`if it is only a cache, set save "" and appendonly no; otherwise clear every cache after a restore`)
	}
	return healthy.says("off")
}

func (f facts) coverage() finding {
	if f.unassignedSlots > 0 {
		return serious.says("unassigned slots: %d of %d", f.unassignedSlots, wire.Slots).
			cure("assign them with redis-cli --cluster fix")
	}
	switch f.config["cluster-require-full-coverage"] {
	case "":
		return hidden("cluster-require-full-coverage", "+config|get")
	case "yes":
		return warning.says("one dead shard stops them all").cure("CONFIG SET cluster-require-full-coverage no on every server")
	}
	return healthy.says("a dead shard costs only its own keys")
}

func (f facts) pubSub() finding {
	switch took := f.roundTrip.Round(10 * time.Microsecond); {
	case f.pubSubError != "":
		return serious.says("no round trip: %s", f.pubSubError).
			cure("mend any other serious finding; otherwise look for a proxy that does not carry pub/sub")
	case took > slowRoundTrip:
		return warning.says("a round trip took %v", took).
			cure("if it is as slow from the nodes, look in SLOWLOG GET, or raise NodeOptions.RedisTimeout")
	default:
		return healthy.says("a round trip took %v", took)
	}
}

// limitsFound has a finding for each way in which the server differs from plain Redis.
func (f facts) limitsFound() (findings []finding) {
	if f.limitsError != "" {
		return []finding{unknown.says("the trial failed: %s", f.limitsError).cure(againCure)}
	}
	for _, limit := range f.limits.Findings() {
		grade := healthy
		if limit.Cure != "" {
			grade = warning
		}
		findings = append(findings, grade.says("%s, so %s", limit.Limit, limit.Effect).cure(limit.Cure))
	}
	if findings == nil {
		return []finding{healthy.says("scripts have all that they use, and no read was seen to lag")}
	}
	return findings
}

// size formats a limit in bytes, where 0 means no limit.
func size(bytes uint64) string {
	switch {
	case bytes == 0:
		return "none"
	case bytes < mebibyte:
		return fmt.Sprintf("%d bytes", bytes)
	}
	return fmt.Sprintf("%d MiB", bytes/mebibyte)
}
