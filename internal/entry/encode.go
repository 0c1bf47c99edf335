package entry

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/tiercache/tiercache/codec"
	"github.com/tiercache/tiercache/internal/diff"
	"github.com/tiercache/tiercache/internal/errs"
	"github.com/tiercache/tiercache/internal/limit"
	"github.com/tiercache/tiercache/internal/link"
	"github.com/tiercache/tiercache/internal/wire"
)

// A Format turns one cache's values into what L2 holds, and back.
type Format[K comparable, V any] struct {
	Codec        codec.Codec[V]
	Version      uint64
	Tags         func(K, V) []string // nil if the cache has none
	NotFoundTags func(K) []string    // likewise
	Expiry       Expiry[K, V]
	Losses       *diff.Sampler[V] // nil if values are not compared with what the codec makes of them
}

// VersionOf returns the number that tells a cache's entries from those that were
// written with another Options.Version, or another shape of value.
func VersionOf[V any](c codec.Codec[V], version string) (uint64, error) {
	var fingerprint string
	if f, ok := c.(codec.Fingerprinter); ok {
		var err error
		if fingerprint, err = f.Fingerprint(); err != nil {
			return 0, fmt.Errorf("Options.Codec cannot store the value's type: %w", err)
		}
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%d:%s%s", len(fingerprint), fingerprint, version))
	return binary.BigEndian.Uint64(sum[:]), nil
}

// Encoded is a value, or the absence of a row, on its way into the cache.
type Encoded[V any] struct {
	Found bool
	// Value is what the codec makes of Original, if that is Storable, and otherwise Original itself.
	Value, Original V
	Tags            []string

	// Storable is false if it has no lifetime, or could not be encoded. It can be
	// returned to a caller all the same.
	Storable bool
	Payload  []byte
	Lifetime Lifetime
}

// EncodeNotFound returns the entry for a missing row. With an error, it is not Storable.
func (f *Format[K, V]) EncodeNotFound(key K) (Encoded[V], error) {
	var e Encoded[V]
	if f.NotFoundTags != nil {
		e.Tags = slices.Clone(f.NotFoundTags(key))
	}
	if err := checkTags(e.Tags); err != nil {
		return e, err
	}
	e.Lifetime = f.Expiry.ForNotFound(rand.Float64())
	e.Storable = e.Lifetime.Fresh > 0
	return e, nil
}

// Encode returns the entry for a value. With an error, it is not Storable but still
// holds the value.
func (f *Format[K, V]) Encode(key K, value V, hot bool) (Encoded[V], error) {
	e := Encoded[V]{Found: true, Value: value, Original: value}
	if f.Tags != nil {
		e.Tags = slices.Clone(f.Tags(key, value))
	}
	lifetime := f.Expiry.ForValue(key, value, hot, rand.Float64())
	if !f.Expiry.Stores(lifetime) {
		return e, nil
	}
	if err := checkTags(e.Tags); err != nil {
		return e, err
	}
	payload, err := f.Codec.Marshal(value)
	if err != nil {
		return e, fmt.Errorf("encode the value: %w", err)
	}
	if len(payload) > limit.ValueBytes {
		return e, fmt.Errorf("%w: the value is %d bytes, and the limit is %d", limit.ErrTooLarge, len(payload), limit.ValueBytes)
	}
	// This node serves the decoded value, as the others will. If the codec loses
	// something, that then shows on a laptop, and not first in production.
	decoded, err := f.Unmarshal(bytes.Clone(payload))
	if err != nil {
		return e, fmt.Errorf("the value could not be read back: %w", err)
	}
	if f.Losses != nil {
		if err := f.Losses.Check(value, decoded); err != nil {
			return e, fmt.Errorf("the value would come back changed: %w", err)
		}
	}
	e.Value, e.Storable, e.Payload, e.Lifetime = decoded, true, payload, lifetime
	return e, nil
}

// RoundTrip returns what the codec makes of a value. It turns a panic into an error.
func (f *Format[K, V]) RoundTrip(value V) (decoded V, err error) {
	defer errs.Recover(&err)
	payload, err := f.Codec.Marshal(value)
	if err != nil {
		return decoded, err
	}
	return f.Codec.Unmarshal(bytes.Clone(payload)) // either call may share its argument's memory
}

// Unmarshal is the codec's, but turns a panic into an error.
func (f *Format[K, V]) Unmarshal(payload []byte) (value V, err error) {
	defer errs.Recover(&err)
	return f.Codec.Unmarshal(payload)
}

// Body returns what L2 is to hold. server is the clock of the key's primary.
func (e *Encoded[V]) Body(version uint64, t Times, stamp wire.Stamp, server *link.ServerClock) wire.Body {
	envelope := wire.Envelope{
		NotFound: !e.Found, Version: version, Stamp: stamp, Tags: e.Tags, Payload: e.Payload,
		StoredAt: server.ToServer(t.StoredAt), FreshUntil: server.ToServer(t.FreshUntil), ExpiresAt: server.ToServer(t.ExpiresAt),
	}
	return envelope.Encode()
}

func checkTags(tags []string) error {
	total := 0
	for _, tag := range tags {
		if len(tag) > limit.TagBytes {
			return fmt.Errorf("%w: the tag %.40q is %d bytes, and the limit is %d", limit.ErrTooLarge, tag, len(tag), limit.TagBytes)
		}
		total += len(tag) + 2
	}
	if total > limit.TagsBytes {
		return fmt.Errorf("%w: the value's %d tags take %d bytes, and the limit is %d", limit.ErrTooLarge, len(tags), total, limit.TagsBytes)
	}
	return nil
}
