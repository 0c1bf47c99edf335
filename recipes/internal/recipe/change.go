package recipe

import (
	"context"
	_ "embed" // for the scripts
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/internal/wire"
)

// expirySlack is added to the lifetime of a receipt (see Apply), for a server that may
// expire keys a little early.
const expirySlack = time.Second

var (
	//go:embed helpers.lua
	helpers string
	//go:embed once.lua
	once string
)

// Change is a script that writes.
type Change struct {
	script   *wire.Script
	urgent   bool
	suffixes []string // of its further keys
}

// NewChange makes a Change from the body of a Lua function that returns a string.
// The body can use key, now (Redis's time in microseconds), the functions in
// helpers.lua, and its arguments as "...".
func NewChange(body string) Change {
	return Change{script: wire.ScriptOf(wire.ClockSource + helpers + "local function change(key, now, ...)\n" + body + "\nend\n" + once)}
}

// Urgent returns a Change whose calls never queue behind those of ordinary ones.
func (c Change) Urgent() Change {
	c.urgent = true
	return c
}

// WithKeys returns a Change whose body can also use KEYS[3] and so on: its key followed
// by each of the suffixes, and therefore in the same Cluster slot.
func (c Change) WithKeys(suffixes ...string) Change {
	c.suffixes = suffixes
	return c
}

// A Call is the key and the arguments for one run of a Change.
type Call struct {
	Key  string
	Args []string
}

// A Result is the outcome of a Call.
type Result struct {
	Text string
	Err  error
}

// Apply makes the change and returns its result. The change takes effect at most once,
// however often and however late its command reaches Redis. After an error it may or may
// not have been made.
//
// The command carries the call's deadline, converted to Redis's clock. The script stores
// its result in a receipt, a key that lasts beyond that deadline. A duplicate that finds
// its receipt returns the stored result. Any other command that arrives after the
// deadline is refused.
//
// Every reply includes Redis's time. A Client that is new, or has reached a primary with
// a different clock, may convert the deadline wrongly and be refused. It then corrects
// its estimate of the clock, and tries again.
func (c *Client) Apply(ctx context.Context, change Change, key string, args ...string) (string, error) {
	result := c.ApplyAll(ctx, change, []Call{{Key: key, Args: args}})[0]
	return result.Text, result.Err
}

// ApplyAll is Apply for several calls, which share one timeout and one round trip to each
// primary. Each succeeds or fails by itself. Their keys must differ, since two calls for
// one key would share a receipt.
func (c *Client) ApplyAll(ctx context.Context, change Change, calls []Call) []Result {
	deadline := clock.Now().Add(c.Timeout)
	ctx, cancel := context.WithTimeoutCause(ctx, c.Timeout, c.errTimeout)
	defer cancel()
	seq := c.sequences.get()
	defer c.sequences.put(seq)

	flow := &c.changes
	if change.urgent {
		flow = &c.urgentChanges
	}
	results := make([]Result, len(calls))
	var pending []int // indexes into calls
	for i, call := range calls {
		if results[i].Err = CheckText("the key", call.Key); results[i].Err == nil {
			pending = append(pending, i)
		}
	}
	// A reply that holds only the time is a refusal. If it arrives before the deadline,
	// no copy of the command has run, so it is safe to send it again: had one run, the
	// script would have found its receipt, which is kept for a further Timeout. The only
	// exception is if Redis's clock has just jumped past the receipt's expiry.
	for sent := clock.Now(); len(pending) > 0 && sent < deadline; sent = clock.Now() {
		header := []string{Int(seq.number), Int(c.clock.ToServer(deadline)), Millis(c.Timeout + expirySlack)}
		requests := make([]wire.Request, len(pending))
		for n, i := range pending {
			requests[n] = change.request(c.Family.Key(calls[i].Key), seq, slices.Concat(header, calls[i].Args))
		}
		var refused []int
		for n, reply := range c.run(ctx, flow, requests...) {
			i := pending[n]
			fields, err := wire.Fields(reply, 1)
			if err != nil {
				results[i].Err = err
				continue
			}
			c.clock.Observe(wire.Micros(fields[0].Int), sent, clock.Now())
			if len(fields) > 1 {
				results[i].Text = fields[1].Text
			} else {
				refused = append(refused, i)
			}
		}
		pending = refused
	}
	for _, i := range pending {
		results[i].Err = c.errTimeout
	}
	return results
}

func (c Change) request(redisKey string, seq sequence, args []string) wire.Request {
	keys := []string{redisKey, redisKey + ":" + seq.id}
	for _, suffix := range c.suffixes {
		keys = append(keys, redisKey+suffix)
	}
	return c.script.OnKeys(keys, args...)
}

// A sequence is a series of numbered changes. Only one call to ApplyAll holds it at a time,
// so its changes never overlap, and a key needs only one receipt for each sequence: that
// of its latest change. So a busy key has as many receipts as it has concurrent callers,
// however many calls they make.
type sequence struct {
	id     string
	number int64
}

// sequences is a pool of the sequences that no call is using.
type sequences struct {
	mu   sync.Mutex // guards idle; nothing is called under it
	idle []sequence
}

func (s *sequences) get() sequence {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.idle) == 0 {
		return sequence{id: fmt.Sprintf("%016x", rand.Uint64()), number: 1}
	}
	last := s.idle[len(s.idle)-1]
	s.idle = s.idle[:len(s.idle)-1]
	return sequence{id: last.id, number: last.number + 1}
}

func (s *sequences) put(used sequence) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.idle = append(s.idle, used)
}

// Int returns n as a script's argument.
func Int[N ~int | ~int64](n N) string { return strconv.FormatInt(int64(n), 10) }

// Millis returns d in milliseconds, as a script's argument.
func Millis(d time.Duration) string { return Int(d.Milliseconds()) }
