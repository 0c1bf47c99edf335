package httpcache

import (
	"bytes"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tiercache/tiercache/adapters/httpcache/internal/field"
)

// maxRanges is the most ranges that one request gets. One that asks for more gets the whole body.
const maxRanges = 64

// conditions are the request fields that the cache answers itself, from a whole response.
var conditions = []string{"If-None-Match", "If-Modified-Since", "Range", "If-Range"}

// serveStored answers the request with a stored response.
func (req *request) serveStored(res cached, o cacheStatus) {
	req.countHit(res)
	h := req.w.Header()
	res.applyTo(h)
	if _, dated := h["Date"]; !dated {
		h["Date"] = []string{res.date}
	}
	h["Age"] = []string{strconv.FormatInt(int64(res.age()/time.Second), 10)}
	req.addCacheStatus(o)

	modified := h["Last-Modified"]
	if len(modified) == 0 {
		modified = h["Date"] // RFC 9111, section 4.3.2
	}
	req.respond(res.Status, res.Body, modified)
}

// respond sends a whole response, whose header is in place, or what the request's conditions leave
// of it. modified is the date that If-Modified-Since is compared with.
func (req *request) respond(status int, body []byte, modified []string) {
	switch h := req.w.Header(); {
	case notModified(req.r, status, h, modified):
		dropBodyFields(h)
		req.w.WriteHeader(http.StatusNotModified)
	case wantsRange(req.r, status, h) && len(body) > 0:
		req.respondWithRange(body)
	default:
		req.w.WriteHeader(status)
		if req.r.Method != http.MethodHead {
			_, _ = req.w.Write(body) // an error means that the client has gone
		}
	}
}

// notModified reports whether the client already has this response (RFC 9111,
// section 4.3.2).
func notModified(r *http.Request, status int, h http.Header, modified []string) bool {
	switch {
	case status != http.StatusOK:
		return false
	case hasAny(r.Header, "If-None-Match"):
		for theirs := range field.EntityTags(r.Header["If-None-Match"]) {
			if theirs == "*" || sameTag(theirs, h.Get("Etag")) {
				return true
			}
		}
		return false
	case !hasAny(r.Header, "If-Modified-Since"):
		return false
	}
	now := time.Now()
	since, sinceOK := field.Date(r.Header["If-Modified-Since"], now)
	at, atOK := field.Date(modified, now)
	return sinceOK && atOK && !at.After(since)
}

// sameTag is the weak comparison of entity tags (RFC 9110, section 8.8.3.2).
func sameTag(a, b string) bool { return strings.TrimPrefix(a, "W/") == strings.TrimPrefix(b, "W/") }

// dropBodyFields removes the fields that describe a body, for a 304.
func dropBodyFields(h http.Header) {
	for _, name := range []string{"Content-Type", "Content-Length", "Content-Encoding", "Trailer"} {
		delete(h, name)
	}
}

func wantsRange(r *http.Request, status int, h http.Header) bool {
	return hasAny(r.Header, "Range") && r.Method == http.MethodGet && status == http.StatusOK &&
		!strings.EqualFold(h.Get("Accept-Ranges"), "none") && strings.Count(r.Header.Get("Range"), ",") < maxRanges &&
		!mishandledRange.MatchString(r.Header.Get("Range"))
}

// mishandledRange matches what [http.ServeContent] gets wrong: an empty suffix, and a number that may
// overflow. Such a request gets the whole body, which the RFC always allows.
var mishandledRange = regexp.MustCompile(`[=,]\s*-0+\s*(,|$)|\d{19}`)

// respondWithRange answers Range and If-Range (RFC 9110, sections 13.1.5 and 14).
func (req *request) respondWithRange(body []byte) {
	h, now := req.w.Header(), time.Now()
	if _, typed := h["Content-Type"]; !typed {
		h["Content-Type"] = nil // or ServeContent would guess one
	}
	// A date identifies the bytes only if they cannot have changed twice within its second.
	date, dated := field.Date(h["Date"], now)
	if !dated {
		date = now
	}
	modified, _ := field.Date(h["Last-Modified"], now)
	if date.Sub(modified) < time.Second {
		modified = time.Time{}
	}
	ranged := &http.Request{Method: http.MethodGet, Header: http.Header{"Range": req.r.Header["Range"], "If-Range": req.r.Header["If-Range"]}}
	http.ServeContent(req.w, ranged, "", modified, bytes.NewReader(body))
}
