package httpcache

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/tiercache/tiercache/adapters/httpcache/internal/normal"
)

// An address is where the first response for a URL is stored.
type address struct {
	// key is the same for all spellings of the URL, so that one delete covers them all.
	key string
	// spelled is the key that the first release of tiercache uses, which keeps the path and query
	// as they were spelled. See legacy.go.
	spelled string
}

// addressOf returns the address of the URL that the client sent.
func addressOf(r *http.Request) address {
	if target := r.RequestURI; strings.HasPrefix(target, "/") && normal.Key(target) == target {
		key := hostKey(r.Host) + target // a fast path, which saves a hit from parsing the URL
		return address{key: key, spelled: key}
	}
	return addressOfURL(targetOf(r))
}

func addressOfURL(u *url.URL) address {
	host, target := hostKey(u.Host), u.RequestURI()
	return address{key: host + normal.Key(target), spelled: host + target}
}

// keysOf returns the keys to delete in order to invalidate a URL.
func keysOf(u *url.URL) []string {
	a := addressOfURL(u)
	keys := []string{a.key}
	if a.spelled != a.key {
		keys = append(keys, a.spelled)
	}
	// If a path has a character that needed escaping, net/url escapes it anew, and "%2F" becomes "/".
	if strings.Contains(strings.ToUpper(u.RawPath), "%2F") && u.RawPath != u.EscapedPath() {
		keys = append(keys, hostKey(u.Host)+normal.Key(u.RawPath+"?"+u.RawQuery))
	}
	return keys
}

// targetOf returns the URL as the client sent it, which is the one that a purge
// would name. r.URL may have been rewritten since, as by [http.StripPrefix].
func targetOf(r *http.Request) *url.URL {
	u, err := url.ParseRequestURI(r.RequestURI)
	if err != nil { // the request did not come from a server
		u = new(*r.URL)
	}
	u.Host = r.Host
	return u
}

// hostKey returns the normalized host. It has no "/" or "#", so it cannot be
// mistaken for a path or a variantKey.
func hostKey(host string) string {
	host = strings.ToLower(host)
	if port := (&url.URL{Host: host}).Port(); port == "80" || port == "443" {
		host = strings.TrimSuffix(host, ":"+port)
	}
	return url.PathEscape(host)
}

// variantKey returns the key for a request that does not match first, the response
// stored under its URL's key.
//
// The key includes first's Generation, a random string that is stored nowhere
// else. So deleting the URL's key makes all its variants unreachable. The next
// generation is chosen after the delete, and a variant's handler starts after its
// generation is known, so no reachable variant is older than the delete.
//
// A variant that varies by other fields serves as first for its own variants.
func variantKey(first *response, r *http.Request, outer http.Header) string {
	return "#" + first.Generation + ":" + first.selectorOf(r, outer).String()
}
