package httpcache

import (
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tiercache/tiercache/codec"
)

// extensionMark starts the element of Dropped that holds a response's extension.
//
// The first release refuses a payload with a key that it does not know. But it takes any text for
// the name of a field to drop, and no field has a name that starts with this. So both releases can
// read one entry.
const extensionMark = ":"

// A responseCodec is the default codec, but also stores a response's extension.
type responseCodec struct{ msgpack codec.Codec[response] }

func (c responseCodec) Fingerprint() (string, error) {
	return c.msgpack.(codec.Fingerprinter).Fingerprint()
}

func (c responseCodec) Marshal(res response) ([]byte, error) {
	if !res.isLegacy() {
		res.Dropped = append(slices.Clip(res.Dropped), extensionMark+res.encodeExtension())
	}
	return c.msgpack.Marshal(res)
}

func (c responseCodec) Unmarshal(payload []byte) (response, error) {
	res, err := c.msgpack.Unmarshal(payload)
	if err != nil {
		return response{}, err
	}
	res.date = res.made().UTC().Format(http.TimeFormat)
	last := len(res.Dropped) - 1
	if last < 0 || !strings.HasPrefix(res.Dropped[last], extensionMark) {
		return res, nil
	}
	if err := res.decodeExtension(res.Dropped[last][len(extensionMark):]); err != nil {
		return response{}, fmt.Errorf("the response's extension: %w", err)
	}
	if res.Dropped = res.Dropped[:last]; last == 0 {
		res.Dropped = nil
	}
	return res, nil
}

func (e *extension) flags() map[string]*bool {
	return map[string]*bool{"must-revalidate": &e.mustRevalidate, "never-fresh": &e.neverFresh, "foreground": &e.foreground}
}

func (e *extension) durations() map[string]*time.Duration {
	return map[string]*time.Duration{
		"stale-while-revalidate": &e.staleWhileRevalidate, "stale-if-error": &e.staleIfError, "built-before": &e.builtBefore,
	}
}

func (e *extension) hashes() map[string]*selector {
	return map[string]*selector{"selector": &e.selector, "asker": &e.asker}
}

// encodeExtension returns a query string, without the values that are zero.
func (e *extension) encodeExtension() string {
	values := url.Values{}
	if e.matching == asSpelled {
		values.Set("as-spelled", "1")
	}
	for name, flag := range e.flags() {
		if *flag {
			values.Set(name, "1")
		}
	}
	for name, d := range e.durations() {
		if *d != 0 {
			values.Set(name, d.String())
		}
	}
	for name, hash := range e.hashes() {
		if *hash != (selector{}) {
			values.Set(name, hash.String())
		}
	}
	return values.Encode()
}

// decodeExtension ignores names that it does not know, so that a later release can add some.
func (e *extension) decodeExtension(text string) error {
	values, err := url.ParseQuery(text)
	problems := []error{err}
	if e.matching = normalized; values.Has("as-spelled") {
		e.matching = asSpelled
	}
	for name, flag := range e.flags() {
		*flag = values.Has(name)
	}
	for name, d := range e.durations() {
		if values.Has(name) {
			*d, err = time.ParseDuration(values.Get(name))
			problems = append(problems, err)
		}
	}
	for name, hash := range e.hashes() {
		digits, err := hex.DecodeString(values.Get(name))
		copy(hash[:], digits)
		problems = append(problems, err)
	}
	return errors.Join(problems...)
}
