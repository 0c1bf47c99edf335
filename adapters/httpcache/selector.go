package httpcache

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"maps"
	"net/http"
	"slices"
	"strconv"

	"github.com/tiercache/tiercache/adapters/httpcache/internal/normal"
)

// A selector is a hash of what two requests for a URL must have in common to share a response. The
// hash is cryptographic, because the values may be secrets and a client must not be able to find a
// collision.
type selector [sha256.Size]byte

func (s selector) String() string { return hex.EncodeToString(s[:]) }

// A matching says whether a selector tells apart requests that mean the same.
type matching uint8

const (
	asSpelled matching = iota + 1
	normalized
)

// newSelector hashes the parts of the target that the key leaves out, the header fields in vary, and
// the names of the fields that outer middleware has set on the response.
//
// Those names count because the cache sees only the handler's result. If a field was not there
// before, nothing shows whether the handler would have replaced it, added to it or removed it.
func newSelector(r *http.Request, vary []string, outer http.Header, m matching) selector {
	host, target := r.Host, r.URL.RequestURI()
	if m == normalized {
		host, target = normal.Host(host, r.TLS != nil), normal.Target(target)
	}
	b := make([]byte, 0, 512)
	if tls := strconv.FormatBool(r.TLS != nil); rerouted(r) {
		b = appendTexts(b, tls, host, target, r.URL.Scheme, r.URL.Host)
	} else {
		b = appendTexts(b, tls, host, target)
	}
	for _, name := range vary {
		if m == normalized {
			b = appendTexts(b, normal.Field(name, r.Header[name])...)
		} else {
			b = appendTexts(b, r.Header[name]...)
		}
	}
	if len(outer) > 0 {
		names := make([]string, 0, 16)
		for name := range outer {
			names = append(names, name)
		}
		slices.Sort(names)
		b = appendTexts(appendTexts(b, names...), outer["Vary"]...)
	}
	return sha256.Sum256(b)
}

// askerOf hashes all that a request says about who makes it. It leaves out only the fields that
// the cache itself answers.
func askerOf(r *http.Request) selector {
	var b []byte
	for _, name := range slices.Sorted(maps.Keys(r.Header)) {
		if !slices.Contains(conditions, name) {
			b = appendTexts(appendTexts(b, name), r.Header[name]...)
		}
	}
	return sha256.Sum256(b)
}

// appendTexts appends a list of texts in a form that no other list has.
func appendTexts(b []byte, texts ...string) []byte {
	b = binary.AppendUvarint(b, uint64(len(texts)))
	for _, text := range texts {
		b = append(binary.AppendUvarint(b, uint64(len(text))), text...)
	}
	return b
}

// rerouted reports whether r.URL names a different scheme or host from the one
// that the request arrived on, as when outer middleware has chosen a backend.
func rerouted(r *http.Request) bool {
	scheme := "http"
	if r.TLS != nil {
		scheme = "https"
	}
	return r.URL.Scheme != "" && r.URL.Scheme != scheme || r.URL.Host != "" && r.URL.Host != r.Host
}
