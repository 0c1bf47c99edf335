package httpcache

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/tiercache/tiercache/adapters/httpcache/internal/field"
)

// The cache stores how the handler changed the header that outer middleware had set, and not the
// header itself. So what that middleware sets for one request never reaches another.

type headerField struct {
	Name   string   `msgpack:"name"`
	Values []string `msgpack:"values"` // if empty, it keeps net/http from adding the field itself
}

// unstoredFields are not stored, because they apply to only one connection (RFC
// 9111, section 3.1) or, like Age, to one moment.
var unstoredFields = []string{
	"Age", "Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authentication-Info",
	"Proxy-Authorization", "Proxy-Connection", "Te", "Transfer-Encoding", "Upgrade",
}

// describesResponse reports whether a field is known to describe the response. A handler that gives
// such a field the same value as outer middleware did means that value. In any other field it may
// be echoing something of the request's own, as a proxy's backend does with a request id.
func describesResponse(name string) bool {
	switch name {
	case "Cache-Control", "Cdn-Cache-Control", "Content-Encoding", "Content-Language", "Content-Type", "Etag", "Expires",
		"Last-Modified", "Referrer-Policy", "Strict-Transport-Security", "Vary", "X-Content-Type-Options", "X-Frame-Options":
		return true
	}
	return strings.HasPrefix(name, "Access-Control-") || strings.HasPrefix(name, "Cross-Origin-")
}

// canonical returns a copy of h with canonical field names. A handler can write to
// the map with any capitalization, and "set-cookie" still sets a cookie.
func canonical(h http.Header) http.Header {
	c := make(http.Header, len(h))
	for _, name := range slices.Sorted(maps.Keys(h)) { // the order in which net/http sends them
		canonicalName := http.CanonicalHeaderKey(name)
		c[canonicalName] = append(c[canonicalName], h[name]...)
	}
	return c
}

// setAgain returns the fields that the handler has set to the very values that they had. before
// must be a shallow copy of the header, since only the new slice gives such a field away.
func setAgain(before, after http.Header) (names []string) {
	for name, old := range before {
		if values := after[name]; describesResponse(name) && len(old) > 0 && slices.Equal(values, old) && &values[0] != &old[0] {
			names = append(names, name)
		}
	}
	return names
}

// changedUnderAnotherName reports whether the handler has changed a field that outer middleware did not
// write under its canonical name. A hit could not repeat that change. after must be canonical.
func changedUnderAnotherName(before, after http.Header) bool {
	outer := canonical(before)
	for name := range before {
		if c := http.CanonicalHeaderKey(name); c != name && !slices.Equal(outer[c], after[c]) {
			return true
		}
	}
	return false
}

// changes returns the fields that were dropped from before and the values that were added to give
// after. The fields in replaced count as dropped in any case. It leaves out values that must not be
// stored, among them those of the fields in withheld.
func changes(before, after http.Header, replaced, withheld []string) (dropped []string, added []headerField) {
	for _, name := range slices.Sorted(maps.Keys(before)) {
		old, values := before[name], after[name]
		if len(values) < len(old) || !slices.Equal(values[:len(old)], old) || slices.Contains(replaced, name) {
			dropped = append(dropped, name)
		}
	}
	unstored := slices.Concat(unstoredFields, withheld)
	for name := range field.Members(after["Connection"]) {
		unstored = append(unstored, http.CanonicalHeaderKey(name))
	}
	for _, name := range slices.Sorted(maps.Keys(after)) {
		values := after[name]
		if old, had := before[name]; had && !slices.Contains(dropped, name) {
			if values = slices.Clone(values[len(old):]); !describesResponse(name) {
				values = slices.DeleteFunc(values, func(v string) bool { return slices.Contains(old, v) })
			}
			if len(values) == 0 {
				continue
			}
		}
		if !slices.Contains(unstored, name) {
			added = append(added, headerField{Name: name, Values: values})
		}
	}
	return dropped, added
}

// applyTo makes the handler's changes to another response's header. It copies the values, since
// outer middleware may write to them.
func (res *response) applyTo(h http.Header) {
	for _, name := range res.Dropped {
		delete(h, name)
	}
	values := make([]string, 0, len(res.Header)) // one allocation for all, unless a field has several
	for _, f := range res.Header {
		start := len(values)
		values = append(append(values, h[f.Name]...), f.Values...)
		h[f.Name] = values[start:len(values):len(values)]
	}
}

// own returns the values that the handler gave a field.
func (res *response) own(name string) []string {
	for _, f := range res.Header {
		if f.Name == name {
			return f.Values
		}
	}
	return nil
}
