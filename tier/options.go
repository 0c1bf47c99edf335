package tier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/tiercache/tiercache/codec"
	"github.com/tiercache/tiercache/coherence"
	"github.com/tiercache/tiercache/internal/entry"
	"github.com/tiercache/tiercache/internal/keyname"
	"github.com/tiercache/tiercache/internal/origin"
	"github.com/tiercache/tiercache/internal/wire"
	"github.com/tiercache/tiercache/strategy"
	"github.com/tiercache/tiercache/tier/local"
)

// Forever means no expiry, as a TTL or a stale window.
const Forever time.Duration = math.MaxInt64

// NodeOptions configures a [Node]. The zero value is ready to use.
type NodeOptions struct {
	// Prefix starts every Redis key, as in "prefix:cache:key", and every
	// channel. Nodes with one prefix share their caches. Zero means "tc".
	Prefix string

	// Heartbeat is how often the node proves that it has missed no
	// invalidation. Zero means 1 s.
	Heartbeat time.Duration

	// RedisTimeout is how long Redis may answer nothing before it counts as
	// down, whatever the client's own settings. While Redis answers, a call may
	// wait its turn for ten times as long. Zero means 500 ms.
	RedisTimeout time.Duration

	// ScriptReads reads Redis through a script, which runs on the primary, in
	// place of GET and MGET. Set it if the service sends plain reads to
	// replicas. False means that the node does so once it sees a read lag, which
	// it can overlook while the replicas keep up.
	ScriptReads bool

	// Limiter is for every cache that has none of its own. Zero means
	// strategy.NewLimiter(256, 8192).
	Limiter *strategy.Limiter

	// Logger gets changes of state, never a line for each request. Zero means
	// [slog.Default].
	Logger *slog.Logger

	// TracerProvider gets spans for calls whose context is sampled, and
	// MeterProvider the metrics. Zero means OpenTelemetry's globals.
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider

	// TraceKeys puts keys and tags in spans. Values never are.
	TraceKeys bool
}

func (o NodeOptions) resolve() (NodeOptions, error) {
	o.Prefix = cmp.Or(o.Prefix, "tc")
	o.Heartbeat = cmp.Or(o.Heartbeat, time.Second)
	o.RedisTimeout = cmp.Or(o.RedisTimeout, 500*time.Millisecond)
	o.Logger = cmp.Or(o.Logger, slog.Default())
	o.TracerProvider = cmp.Or(o.TracerProvider, otel.GetTracerProvider())
	o.MeterProvider = cmp.Or(o.MeterProvider, otel.GetMeterProvider())
	o.Limiter = cmp.Or(o.Limiter, strategy.NewLimiter(256, 8192))
	return o, errors.Join(
		checkLimiter("NodeOptions.Limiter", o.Limiter),
		wire.CheckName("NodeOptions.Prefix", o.Prefix),
		checkInterval("NodeOptions.Heartbeat", o.Heartbeat),
		checkInterval("NodeOptions.RedisTimeout", o.RedisTimeout),
	)
}

// Options configures a [Cache]. Only TTL is required.
//
// Its functions are called concurrently. Apart from the loaders, the guard's
// keys, the alarm and OnMismatch, they and the codec must not block.
type Options[K comparable, V any] struct {
	// Load reads the origin, and returns [ErrNotFound] for a missing row. It
	// must read current data, not a lagging replica.
	//
	// One call serves all who want the key, so its context has the first
	// caller's values and nobody's cancellation. Whatever decides the value
	// belongs in the key. With neither loader, a miss is not found.
	//
	// If it reads other caches, it must pass them that context, which makes those
	// reads fresh. After a change, invalidate the other caches before this one.
	Load func(ctx context.Context, key K) (V, error)

	// LoadMany reads the origin for [Cache.GetMany] and [Cache.Warm], on the
	// same terms. Its answers are matched to the keys by name, and a key that it
	// leaves out is not found. Either loader stands in for the other if that is nil.
	LoadMany func(ctx context.Context, keys []K) (map[K]V, error)

	// BatchWindow is how long a Get or Lookup that has missed L2 waits for other misses, so
	// that up to 1,000 share one call to LoadMany, as the resolvers of a GraphQL server need.
	// The call has the first caller's context values, and if it fails, all of its keys do.
	// It requires LoadMany, and Load is ignored. It may be up to 1 s. Zero means off.
	BatchWindow time.Duration

	// NotFound is the origin's own error for a missing row, such as
	// sql.ErrNoRows. A loader may return it in place of [ErrNotFound], and
	// every not-found result matches both.
	NotFound error

	// TTL is the longest that a value is fresh, or [Forever]. It also holds for
	// entries that other nodes stored with a longer one.
	TTL time.Duration

	// TTLFor gives each value its own lifetime, up to TTL. A value that gets
	// 0 or less is returned and stored nowhere.
	TTLFor func(key K, value V) time.Duration

	// Jitter is the largest share that is taken off each lifetime at random,
	// so that keys stored together do not expire together. Zero means 0.1, and
	// a negative value none.
	Jitter float64

	// NotFoundTTL is how long a missing row is remembered. Zero means the
	// smaller of 30 s and TTL, and a negative value not at all.
	NotFoundTTL time.Duration

	// StaleWhileRevalidate is how long past its lifetime a value is still
	// served, while one node reloads it in the background. It may be
	// [Forever]. A value that was invalidated is never served. Zero means off.
	StaleWhileRevalidate time.Duration

	// StaleIfError is how long past its lifetime a value still stands in for a
	// load that fails or is turned away. It may be [Forever]. Zero means off.
	//
	// It loosens the promise: a node that is cut off from Redis may then serve
	// its last copy past MaxStaleness, marked stale. A value that is known to
	// be invalidated is never served.
	StaleIfError time.Duration

	// SoftTimeout is how long a read waits when StaleIfError has a copy at
	// hand. The load goes on behind it. Zero means off.
	SoftTimeout time.Duration

	// RefreshAhead is the last share of a lifetime, such as 0.2, in which a
	// read reloads the value in the background. Zero means off.
	RefreshAhead float64

	// LoadTimeout is when a load's callers get an error and its key is freed,
	// even if the loader ignores its context. It includes the wait at the
	// limiter, and also bounds the wait for another node's load. An Update
	// that takes longer deletes its key instead of storing it. Zero means 30 s.
	LoadTimeout time.Duration

	// MaxStaleness is the promise's bound, and so also how long L1 rides out
	// a Redis outage. It must be at least two heartbeats. Zero means 5 s.
	MaxStaleness time.Duration

	// Strict makes each write to the cache wait until no read that starts on any
	// node can give the older value. L1 hits cost what they did. Every node must
	// set it, and it cannot go with StaleIfError. See docs/strict.md.
	//
	// A write then takes a few round trips more. If a node is unreachable, it takes
	// up to MaxStaleness, and at most 5 s.
	Strict bool

	// Feed names the change feed whose relay invalidates this cache. MaxStaleness then
	// runs from any commit, by any program. While the relay is dead or that far behind,
	// each node reloads each key once in MaxStaleness, so set that well above the feed's
	// worst lag. Zero means that writers must call the cache. See docs/feed.md.
	Feed string

	// L1 sizes the tier in the process.
	L1 local.Options

	// Codec turns values into bytes. Zero means [codec.Msgpack].
	Codec codec.Codec[V]

	// Version makes a miss of every entry that was stored under another.
	// Change it when a value's meaning changes; the built-in codecs notice a
	// change to its fields themselves. Invalidations cross versions, and two
	// versions can run side by side without replacing each other's entries.
	Version string

	// Key names a key in Redis. Keys with one name are one key. It is not
	// needed for strings, integers, booleans, byte arrays,
	// [encoding.TextMarshaler]s, or structs of those.
	Key func(key K) string

	// Clone copies a value for each reader. Zero means that readers share
	// L1's value, and must not change it.
	Clone func(value V) V

	// Tags names what a value depends on, for [Node.InvalidateTags].
	Tags func(key K, value V) []string

	// NotFoundTags names the tags of a key that the origin does not have. Only
	// those tags then end its not-found entry, or the guard's rejection of it, so
	// whoever inserts the row must invalidate one of them, or the key. Zero means
	// that in a cache with Tags, any tag's invalidation does.
	NotFoundTags func(key K) []string

	// Limiter queues the cache's loads. Zero means the node's.
	Limiter *strategy.Limiter

	// Guard turns away keys that the origin does not have. Zero means off.
	Guard strategy.Guard[K]

	// HotKeys keeps the most read keys from expiring. Zero means off.
	HotKeys strategy.HotKeys

	// Alarm reports a sharp drop in the hit ratio. Zero means off.
	Alarm strategy.Alarm

	// Audit compares a share of the hits with the origin. Zero means none, except in
	// shadow mode. See docs/rollout.md.
	Audit coherence.Audit[V]

	// Mode is the cache's mode until one is set with [Node.SetMode]. Zero means [On].
	Mode Mode
}

func (o Options[K, V]) resolve(node NodeOptions) (Options[K, V], error) {
	o.Limiter = cmp.Or(o.Limiter, node.Limiter)
	o.Jitter = max(cmp.Or(o.Jitter, 0.1), 0)
	o.LoadTimeout = cmp.Or(o.LoadTimeout, 30*time.Second)
	o.MaxStaleness = cmp.Or(o.MaxStaleness, 5*time.Second)
	if o.Codec == nil {
		o.Codec = codec.Msgpack[V]()
	}

	problems := []error{
		checkDuration("Options.LoadTimeout", o.LoadTimeout),
		checkOptional("Options.StaleWhileRevalidate", o.StaleWhileRevalidate),
		checkOptional("Options.StaleIfError", o.StaleIfError),
		checkOptional("Options.SoftTimeout", o.SoftTimeout),
		checkBatchWindow(o.BatchWindow, o.LoadMany != nil),
		checkShare("Options.Jitter", o.Jitter),
		checkShare("Options.RefreshAhead", o.RefreshAhead),
		checkLimiter("Options.Limiter", o.Limiter),
		resolveGuard(&o.Guard, o.Key == nil && keyname.IsInteger[K]()),
		resolveHotKeys(&o.HotKeys, o.TTL),
		resolveAlarm(&o.Alarm),
		checkAuditShare(o.Audit.Share),
		checkMode("Options.Mode", o.Mode),
	}
	if o.TTL == 0 {
		problems = append(problems, errors.New("Options.TTL is required; give a lifetime such as 10*time.Minute, or tier.Forever"))
	} else {
		problems = append(problems, checkDuration("Options.TTL", o.TTL))
	}
	if o.NotFoundTTL > 0 {
		problems = append(problems, checkDuration("Options.NotFoundTTL", o.NotFoundTTL))
	}
	o.NotFoundTTL = cmp.Or(o.NotFoundTTL, min(30*time.Second, o.TTL))
	if o.SoftTimeout != 0 && o.StaleIfError == 0 {
		problems = append(problems, errors.New("Options.SoftTimeout has no copy to serve; set Options.StaleIfError too"))
	}
	if o.Strict && o.StaleIfError != 0 {
		problems = append(problems, errors.New("Options.StaleIfError may serve a value that was revoked; leave it or Options.Strict unset"))
	}
	if o.MaxStaleness < 2*node.Heartbeat {
		problems = append(problems, fmt.Errorf("Options.MaxStaleness is %v, under two heartbeats; raise it to %v, or lower NodeOptions.Heartbeat",
			o.MaxStaleness, 2*node.Heartbeat))
	}
	if o.Feed != "" {
		problems = append(problems, checkFeed(o.Feed, o.MaxStaleness, node.Heartbeat))
	}
	return o, errors.Join(problems...)
}

// loaders returns the loader of single reads, and that of GetMany and Warm.
func (o *Options[K, V]) loaders(matcher *keyname.Matcher[K]) (one, many origin.Loader[K, V]) {
	one, many = origin.Loader[K, V]{One: o.Load}, origin.Loader[K, V]{Many: o.LoadMany, Matcher: matcher}
	if o.BatchWindow > 0 {
		one = origin.Loader[K, V]{Many: o.LoadMany, Matcher: matcher, Window: o.BatchWindow}
	}
	return one.Or(many), many.Or(one)
}

func (o *Options[K, V]) expiry() entry.Expiry[K, V] {
	return entry.Expiry[K, V]{
		TTL: o.TTL, HotTTL: o.HotKeys.TTL, NotFoundTTL: o.NotFoundTTL, TTLFor: o.TTLFor,
		Jitter: strategy.Jitter(o.Jitter), KeepStaleFor: max(o.StaleWhileRevalidate, o.StaleIfError),
	}
}
