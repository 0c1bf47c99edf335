package httpcache_test

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"flag"
	"fmt"
	"hash/crc32"
	"io"
	"log"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tiercache/tiercache/adapters/httpcache"
)

var diffSeeds = flag.Int("differential.seeds", 120, "how many random sites TestDifferential builds")

const (
	diffSteps   = 50
	diffMaxBody = 8 << 10
)

// TestDifferential builds random sites, and sends random requests to each, with the cache and without.
// The responses may differ only as docs/http.md says. To repeat a failure, run its subtest.
func TestDifferential(t *testing.T) {
	var all []string // every response's Cache-Status
	sites := 0
	for seed := range uint64(*diffSeeds) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			sites++
			opts := httpcache.Options{MaxBodyBytes: diffMaxBody, HeuristicTTL: time.Duration(seed%2) * time.Minute}
			bubble(t, opts, func(s *site) {
				d := newDiffSite(seed, s, s.neighbour(opts))
				for range diffSteps {
					d.step()
				}
				all = append(all, d.outcomes...)
			})
		})
	}
	if sites < 100 || t.Failed() {
		return
	}
	// A cache that stored nothing would have passed so far.
	for outcome, least := range map[string]float64{"; hit": 10, "fwd-status=304": 2, "vary-miss": 2, "collapsed": 1, "ttl=-": 0.5} {
		share := 100 * float64(strings.Count(strings.Join(all, "\n"), outcome)) / float64(len(all))
		if t.Logf("%.1f%% of %d responses have %q", share, len(all), outcome); share < least {
			t.Errorf("want at least %v%% with %q", least, outcome)
		}
	}
}

type diffRand struct{ *rand.Rand }

func (r diffRand) oneIn(n int) bool              { return r.IntN(n) == 0 }
func (r diffRand) pick(choices ...string) string { return choices[r.IntN(len(choices))] }

// rarely returns one of the choices once in n times, and otherwise "".
func (r diffRand) rarely(n int, choices ...string) string {
	if !r.oneIn(n) {
		return ""
	}
	return r.pick(choices...)
}

// A diffEdit is one change to a response's header.
type diffEdit struct{ op, name, value string }

func (e diffEdit) apply(h http.Header) {
	switch e.op {
	case "set":
		h.Set(e.name, e.value)
	case "add":
		h.Add(e.name, e.value)
	case "del":
		h.Del(e.name)
	case "set if absent":
		if h.Get(e.name) == "" {
			h.Set(e.name, e.value)
		}
	case "add in lower case":
		name := strings.ToLower(e.name)
		h[name] = append(h[name], e.value)
	}
}

// edit gives middleware and handlers the same values only in standard fields. In any other, the cache
// takes a repeated value for an echo of the request's own.
func (r diffRand) edit(author string, ops ...string) diffEdit {
	e := diffEdit{r.pick(ops...), r.pick("X-Note", "Link"), author + r.pick("1", "2")}
	switch {
	case r.oneIn(2):
		e.name, e.value = r.pick("Access-Control-Allow-Origin", "Content-Language"), r.pick("a", "b")
	case e.op == "add in lower case":
		e.name = "X-Note" // a hit has canonical names, which a writer that edits Link would notice
	}
	return e
}

// A diffLayer is a piece of outer middleware.
type diffLayer struct {
	kind string
	only string // if set, the layer acts only on requests with this field
	edit diffEdit
}

func (r diffRand) layer() diffLayer {
	l := diffLayer{
		kind: r.pick("edit", "edit", "edit", "vary", "lifetime", "cors", "id", "cookie", "rewrite", "gzip", "gzip at once", "edit at status"),
		only: r.rarely(2, "Origin", "X-Beta"),
	}
	switch l.kind {
	case "edit":
		l.edit = r.edit("outer", "set", "add", "set if absent", "add in lower case")
	case "edit at status":
		l.edit = diffEdit{r.pick("set", "add", "set if absent"), "Link", "last"}
	case "vary":
		l.edit = diffEdit{"add", "Vary", r.pick("Origin", "Accept-Encoding")}
	case "lifetime":
		l.edit = diffEdit{"set", "Cache-Control", r.pick("max-age=30", "max-age=30", "no-cache", "no-store", "private")}
	case "cors":
		l.only = "Origin"
	case "cookie", "rewrite":
		l.only = "X-Beta"
	case "gzip", "gzip at once":
		l.only = "Accept-Encoding"
	}
	return l
}

func (l diffLayer) wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch h := w.Header(); {
		case l.only != "" && r.Header.Get(l.only) == "":
		case l.kind == "cors":
			h.Set("Access-Control-Allow-Origin", r.Header.Get("Origin"))
		case l.kind == "id":
			h.Set("X-Request-Id", r.Header.Get("X-Serial"))
			r.Header.Set("X-Request-Id", r.Header.Get("X-Serial"))
		case l.kind == "cookie":
			h.Add("Set-Cookie", "visit="+r.Header.Get("X-Serial"))
		case l.kind == "rewrite":
			r = r.Clone(r.Context())
			r.URL.Path, r.URL.RawPath = "/beta"+r.URL.Path, ""
		case l.kind == "edit at status":
			w = &diffWriter{ResponseWriter: w, edit: l.edit}
		case strings.HasPrefix(l.kind, "gzip"):
			zipped := &diffWriter{ResponseWriter: w, compress: true}
			defer zipped.close()
			if w = zipped; l.kind == "gzip at once" {
				h.Set("Content-Encoding", "gzip")
			}
		default:
			l.edit.apply(h)
		}
		next.ServeHTTP(w, r)
	})
}

// A diffWriter changes the header when the status is written, and may compress the body.
type diffWriter struct {
	http.ResponseWriter
	edit            diffEdit
	compress, begun bool
	zip             *gzip.Writer
}

// diffZips keeps the test quick, since a new compressor takes over a megabyte.
var diffZips = sync.Pool{New: func() any {
	zip, _ := gzip.NewWriterLevel(nil, gzip.HuffmanOnly)
	return zip
}}

func (w *diffWriter) WriteHeader(status int) {
	if h := w.Header(); !w.begun && status >= http.StatusOK {
		w.begun = true
		w.edit.apply(h)
		if w.compress && (status == http.StatusOK || h.Get("Content-Encoding") != "") {
			h.Set("Content-Encoding", "gzip")
			h.Del("Content-Length")
			w.zip = diffZips.Get().(*gzip.Writer)
			w.zip.Reset(w.ResponseWriter)
		}
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *diffWriter) begin() {
	if !w.begun {
		w.WriteHeader(http.StatusOK)
	}
}

func (w *diffWriter) Write(p []byte) (int, error) {
	if w.begin(); w.zip != nil {
		return w.zip.Write(p)
	}
	return w.ResponseWriter.Write(p)
}

func (w *diffWriter) Flush() {
	if w.begin(); w.zip != nil {
		_ = w.zip.Flush()
	}
	_ = http.NewResponseController(w.ResponseWriter).Flush()
}

func (w *diffWriter) close() {
	if w.zip != nil {
		_ = w.zip.Close()
		diffZips.Put(w.zip)
	}
}

// diffLifetimes has what a page may say about caching. "|" separates fields.
var diffLifetimes = []string{
	"", fresh, fresh, fresh + ", public", fresh + ", must-revalidate", fresh + `, public, private="X-User"`,
	fresh + ", private", fresh + ", no-store", fresh + ", no-store, must-understand", fresh + "|Age: 50",
	"Cache-Control: max-age=0, s-maxage=60", "Cache-Control: no-cache", "Cache-Control: max-age=0", "Cache-Control: no-cache, public",
	"Cache-Control: max-age=10, stale-while-revalidate=100", "Cache-Control: max-age=10, stale-if-error=100",
	"Cache-Control: no-store|CDN-Cache-Control: public, max-age=10, stale-while-revalidate=60, stale-if-error=600",
	"Cache-Control: private|CDN-Cache-Control: max-age=60", "Expires: Sat, 01 Jan 2000 00:05:00 GMT",
}

// A diffPage is a handler. Its response depends only on the URL, the URL's version, the field in vary
// and, if it is personal, the credentials.
type diffPage struct {
	status, padding      int
	lifetime, lifetimeOp string
	vary, varyOp         string
	edits, lateEdits     []diffEdit
	etag, contentType    string // etag is a format
	conditions           string // how it answers them
	flush, trailer       string

	personal, dated, sized, cookie, echoesID, hints bool
}

// page returns a random page. It has a Content-Type if typed is set.
func (r diffRand) page(typed bool) diffPage {
	p := diffPage{
		status: http.StatusOK, lifetime: r.pick(diffLifetimes...), lifetimeOp: r.pick("set", "set", "add", "set if absent"),
		vary: r.rarely(3, "Accept-Language", "Origin"), varyOp: r.pick("set", "add", "add in lower case"),
		etag: r.pick("", `"%x"`, `"%x"`, `W/"%x"`), conditions: r.pick("ignore", "304", "bare 304", "ServeContent"),
		flush: r.rarely(4, "first", "midway", "last"), trailer: r.rarely(12, "declared", "undeclared"),
		dated: r.oneIn(2), sized: r.oneIn(3), cookie: r.oneIn(15), echoesID: r.oneIn(3), hints: r.oneIn(12),
		padding: []int{0, 0, 0, 600, 600, 3000, 5000, diffMaxBody}[r.IntN(8)],
	}
	p.personal = r.oneIn(2) && !strings.Contains(p.lifetime, "public") && !strings.Contains(p.lifetime, "s-maxage")
	if r.oneIn(5) {
		p.status, p.conditions = []int{203, 204, 301, 302, 404, 410, 429, 500}[r.IntN(8)], "ignore"
	}
	if typed || r.oneIn(2) {
		p.contentType = "text/x-page"
	}
	for range r.IntN(4) {
		p.edits = append(p.edits, r.edit("inner", "set", "add", "del", "set if absent", "add in lower case"))
	}
	for range r.IntN(2) {
		p.lateEdits = append(p.lateEdits, r.edit("late", "set", "add", "del"))
	}
	return p
}

func diffModified(version int) time.Time { return time.Date(1999, 1, 1+version, 0, 0, 0, 0, time.UTC) }

func (p diffPage) serve(w http.ResponseWriter, r *http.Request, version int) {
	user := r.Header.Get("Authorization") + r.Header.Get("Cookie")
	body := fmt.Sprintf("<html>%s %v version %d for %q", r.URL.Path, r.URL.Query(), version, r.Header.Get(p.vary))
	if p.personal {
		body += user
	}
	body += strings.Repeat(".", p.padding)

	h := w.Header()
	if p.hints {
		w.WriteHeader(http.StatusEarlyHints)
	}
	if p.etag != "" {
		h.Set("ETag", fmt.Sprintf(p.etag, crc32.ChecksumIEEE([]byte(body))))
	}
	if p.dated {
		h.Set("Last-Modified", diffModified(version).Format(http.TimeFormat))
	}
	unchanged := diffUnchanged(r.Header, h.Get("ETag"), h.Get("Last-Modified"))
	if unchanged && p.conditions == "bare 304" {
		w.WriteHeader(http.StatusNotModified)
		return
	}
	p.setFields(h, r, user)
	switch {
	case unchanged && p.conditions == "304":
		w.WriteHeader(http.StatusNotModified)
	case p.conditions == "ServeContent":
		modified, _ := http.ParseTime(h.Get("Last-Modified"))
		http.ServeContent(w, r, "", modified, strings.NewReader(body))
	case p.status == http.StatusNoContent:
		w.WriteHeader(p.status)
	default:
		p.write(w, body)
	}
}

func (p diffPage) setFields(h http.Header, r *http.Request, user string) {
	for line := range strings.SplitSeq(p.lifetime, "|") {
		if name, value, ok := strings.Cut(line, ": "); ok {
			diffEdit{p.lifetimeOp, name, value}.apply(h)
		}
	}
	if strings.Contains(h.Get("Cache-Control"), "X-User") {
		h.Set("X-User", "user "+user)
	}
	if p.vary != "" {
		diffEdit{p.varyOp, "Vary", p.vary}.apply(h)
	}
	if p.contentType != "" {
		h.Set("Content-Type", p.contentType)
	}
	if p.cookie {
		h.Add("Set-Cookie", "cart="+r.Header.Get("X-Serial"))
	}
	if id := r.Header.Get("X-Request-Id"); p.echoesID && id != "" {
		h.Set("X-Request-Id", id)
	}
	for _, e := range p.edits {
		e.apply(h)
	}
}

func (p diffPage) write(w http.ResponseWriter, body string) {
	flushIf := func(now bool) {
		if now {
			_ = http.NewResponseController(w).Flush()
		}
	}
	h := w.Header()
	if p.trailer == "declared" {
		h.Set("Trailer", "X-Sum")
	} else if p.sized && p.trailer == "" {
		h.Set("Content-Length", strconv.Itoa(len(body)))
	}
	if p.status != http.StatusOK {
		w.WriteHeader(p.status)
	}
	flushIf(p.flush == "first")
	_, _ = io.WriteString(w, body[:3]) // too little to show that this is HTML
	for _, e := range p.lateEdits {
		e.apply(h)
	}
	flushIf(p.flush == "midway" || p.trailer == "undeclared")
	_, _ = io.WriteString(w, body[3:])
	flushIf(p.flush == "last")
	switch p.trailer {
	case "declared":
		h.Set("X-Sum", strconv.Itoa(len(body)))
	case "undeclared":
		h.Set(http.TrailerPrefix+"X-Sum", strconv.Itoa(len(body)))
	}
}

// diffUnchanged reports whether a request's conditions match a response's validators.
func diffUnchanged(request http.Header, etag, modified string) bool {
	if theirs := request.Get("If-None-Match"); theirs != "" {
		return strings.TrimPrefix(theirs, "W/") == strings.TrimPrefix(etag, "W/")
	}
	since, sinceErr := http.ParseTime(request.Get("If-Modified-Since"))
	at, atErr := http.ParseTime(modified)
	return sinceErr == nil && atErr == nil && !at.After(since)
}

// A diffSite is one set of middleware and pages, served without the cache and by two nodes with it.
type diffSite struct {
	*testing.T
	rand    diffRand
	seed    uint64
	layers  []diffLayer
	pages   [2]diffPage
	proxied bool

	nodes  []*site
	bare   *http.Transport
	cached []*http.Transport

	versions [2]atomic.Int64
	down     atomic.Bool // the pages answer 503
	etags    [2]string   // the last that a client has seen
	history  []string
	outcomes []string
}

// diffURLs has the spellings of each page's URL.
var diffURLs = [2][]string{
	{"http://example.com/a", "http://example.com/a", "http://example.com/a", "http://Example.com:80/%61"},
	{"http://example.com/b?q=x+y", "http://example.com/b?q=x+y", "http://example.com/b?q=x+y", "http://example.com/b?q=x%20y"},
}

func newDiffSite(seed uint64, nodes ...*site) *diffSite {
	r := diffRand{rand.New(rand.NewPCG(seed, 0))}
	d := &diffSite{T: nodes[0].T, rand: r, seed: seed, nodes: nodes, proxied: r.oneIn(4)}
	zipped := false
	for range r.IntN(5) {
		l := r.layer()
		if zips := strings.HasPrefix(l.kind, "gzip"); !zips || !zipped {
			d.layers, zipped = append(d.layers, l), zipped || zips
		}
	}
	// net/http detects no type in a compressed body. Behind a proxy, what it detects depends on timing.
	d.pages = [2]diffPage{r.page(zipped || d.proxied), r.page(zipped || d.proxied)}

	var inner http.Handler = http.HandlerFunc(d.serve)
	if d.proxied {
		proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "backend.test"})
		proxy.Transport, proxy.ErrorLog = diffServe(d.T, inner), log.New(io.Discard, "", 0)
		inner = proxy
	}
	withLayers := func(h http.Handler) *http.Transport {
		for _, l := range slices.Backward(d.layers) {
			h = l.wrap(h)
		}
		return diffServe(d.T, h)
	}
	d.bare = withLayers(inner)
	for _, node := range nodes {
		d.cached = append(d.cached, withLayers(node.cache.Wrap(inner)))
	}
	return d
}

func (d *diffSite) serve(w http.ResponseWriter, r *http.Request) {
	page := 0
	if strings.HasSuffix(r.URL.Path, "/b") {
		page = 1
	}
	time.Sleep(time.Millisecond) // on the fake clock, so that requests which are sent together overlap
	switch {
	case r.Method == http.MethodPut:
		d.versions[page].Add(1)
		w.WriteHeader(http.StatusNoContent)
	case d.down.Load():
		w.Header().Set("X-Down", "1")
		w.WriteHeader(http.StatusServiceUnavailable)
	default:
		d.pages[page].serve(w, r, int(d.versions[page].Load()))
	}
}

// step changes a page or lets time pass, or else compares the responses to a few requests.
func (d *diffSite) step() {
	defer synctest.Wait() // for invalidations to arrive
	r := d.rand
	page, node := r.IntN(len(d.pages)), r.IntN(len(d.nodes))
	switch target := r.pick(diffURLs[page]...); r.IntN(20) {
	case 0:
		q := diffRequest{http.MethodPut, target, http.Header{"X-Serial": {"put"}}}
		want, got := q.send(d.bare), q.send(d.cached[node])
		d.record(node, q, got, got.differenceFrom(want))
	case 1:
		d.history = append(d.history, fmt.Sprintf("node %d: purge %s", node, target))
		d.versions[page].Add(1)
		must(d.T, d.nodes[node].cache.Purge(d.Context(), target))
	case 2, 3, 4, 5:
		pause := []time.Duration{time.Second, 15 * time.Second, 15 * time.Second, 70 * time.Second}[r.IntN(4)]
		d.history = append(d.history, fmt.Sprint("wait ", pause))
		time.Sleep(pause)
	case 6, 7, 8:
		d.compareReads(page, 3)
	default:
		d.compareReads(page, 1)
	}
}

// compareReads sends n requests for a page to the nodes, all at once.
func (d *diffSite) compareReads(page, n int) {
	reads := make([]struct {
		diffRequest
		node             int
		want, whole, got diffResponse
	}, n)
	for i := range reads {
		read := &reads[i]
		read.diffRequest, read.node = d.randomRead(page, len(d.history)+i), d.rand.IntN(len(d.nodes))
		read.want = read.send(d.bare)
		if read.whole = read.want; read.isConditional() {
			read.whole = read.unconditional().send(d.bare)
		}
		d.etags[page] = read.whole.header.Get("ETag")
	}

	d.down.Store(d.rand.oneIn(15))
	defer d.down.Store(false)
	var wg sync.WaitGroup
	for i := range reads {
		wg.Go(func() { reads[i].got = reads[i].send(d.cached[reads[i].node]) })
	}
	wg.Wait()
	time.Sleep(5 * time.Millisecond) // for a handler in the background to end
	for _, read := range reads {
		difference := read.judge(read.got, read.want, read.whole)
		if d.down.Load() && read.got.header.Get("X-Down") != "" && read.got.status == http.StatusServiceUnavailable {
			difference = ""
		}
		d.record(read.node, read.diffRequest, read.got, difference)
	}
}

func (d *diffSite) randomRead(page, serial int) diffRequest {
	r := d.rand
	q := diffRequest{cmp.Or(r.rarely(8, http.MethodHead), http.MethodGet), r.pick(diffURLs[page]...), http.Header{}}
	modified := diffModified(int(d.versions[page].Load()) - r.IntN(2)).Format(http.TimeFormat)
	for name, value := range map[string]string{
		"X-Serial":          r.pick("same", strconv.Itoa(serial)),
		"Origin":            r.rarely(3, "a", "b"),
		"X-Beta":            r.rarely(5, "1"),
		"Accept-Language":   r.rarely(3, "en", "fr"),
		"Accept-Encoding":   r.rarely(3, "gzip"),
		"Authorization":     r.rarely(10, "ann", "bob"),
		"Cookie":            r.rarely(12, "user=cat", "user=dan"),
		"If-None-Match":     r.rarely(6, d.etags[page], d.etags[page], `"other"`),
		"If-Modified-Since": r.rarely(8, modified, time.Now().UTC().Format(http.TimeFormat)),
		"Range":             r.rarely(8, "bytes=0-9", "bytes=5-", "bytes=-4", "bytes=99999-"),
		"If-Range":          r.rarely(4, d.etags[page], modified),
		"Cache-Control":     r.rarely(6, "no-cache", "no-store", "max-age=5", "min-fresh=30", "max-stale", "stale-if-error=60", "only-if-cached"),
	} {
		if value != "" {
			q.header.Set(name, value)
		}
	}
	if q.header.Get("Range") == "" {
		q.header.Del("If-Range")
	}
	return q
}

// record notes a request, and ends the test if its response had a difference.
func (d *diffSite) record(node int, q diffRequest, got diffResponse, difference string) {
	outcome := got.header.Get("Cache-Status")
	d.outcomes = append(d.outcomes, outcome)
	d.history = append(d.history, fmt.Sprintf("node %d: %s %s %v: %d, %s", node, q.method, q.url, q.header, got.status, outcome))
	if difference != "" {
		d.Fatalf("seed %d: %s\nmiddleware: %+v\nproxied: %v\n/a: %+v\n/b: %+v\nthe last steps:\n%s", d.seed, difference,
			d.layers, d.proxied, d.pages[0], d.pages[1], strings.Join(d.history[max(len(d.history)-12, 0):], "\n"))
	}
}

type diffRequest struct {
	method, url string
	header      http.Header
}

func (q diffRequest) isConditional() bool { return len(q.unconditional().header) < len(q.header) }

func (q diffRequest) unconditional() diffRequest {
	q.header = q.header.Clone()
	for _, name := range []string{"If-None-Match", "If-Modified-Since", "Range", "If-Range"} {
		q.header.Del(name)
	}
	return q
}

// judge returns "" if got is a response that the cache may give. Without the cache the request got
// want, and with no condition or range it got whole.
func (q diffRequest) judge(got, want, whole diffResponse) (difference string) {
	if q.header.Get("Cache-Control") == "only-if-cached" && got.status == http.StatusGatewayTimeout {
		return ""
	}
	if difference = got.differenceFrom(want); difference == "" || whole.status != http.StatusOK {
		return difference
	}

	// The cache may answer a condition or a range itself, whatever the handler would have done.
	etag, modified := whole.header.Get("ETag"), whole.header.Get("Last-Modified")
	ifRange := q.header.Get("If-Range")
	ranged := q.header.Get("Range") != "" && (ifRange == "" || ifRange == modified || ifRange == etag && etag[0] == '"')
	whole.header = whole.header.Clone()
	switch {
	case got.status == http.StatusNotModified && diffUnchanged(q.header, etag, cmp.Or(modified, got.header.Get("Date"))):
		whole.status, whole.body, whole.trailer = got.status, "", nil
		return got.differenceFrom(whole, "Content-Type", "Content-Encoding", "Trailer")
	case got.status == http.StatusPartialContent && ranged:
		size := len(whole.body)
		span := map[string][2]int{"bytes=0-9": {0, 10}, "bytes=5-": {5, size}, "bytes=-4": {size - 4, size}}[q.header.Get("Range")]
		whole.status, whole.body = got.status, whole.body[max(span[0], 0):min(span[1], size)]
		whole.header.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", span[0], span[1]-1, size))
		return got.differenceFrom(whole, "Accept-Ranges", "Content-Length", "Content-Encoding")
	case got.status == http.StatusRequestedRangeNotSatisfiable && ranged && q.header.Get("Range") == "bytes=99999-":
		return ""
	case got.status == http.StatusOK && want.status != http.StatusNotModified && q.header.Get("Range") != "":
		return got.differenceFrom(whole, "Accept-Ranges") // a server may always ignore a range
	}
	return difference
}

// A diffResponse is a response as the client sees it, with its body decompressed.
type diffResponse struct {
	status          int
	header, trailer http.Header
	body            string
	err             error
}

func (q diffRequest) send(server *http.Transport) diffResponse {
	r, err := http.NewRequest(q.method, q.url, nil)
	if err != nil {
		return diffResponse{err: err}
	}
	r.Header = q.header.Clone()
	res, err := server.RoundTrip(r)
	if err != nil {
		return diffResponse{err: err}
	}
	defer func() { _ = res.Body.Close() }()
	body, err := io.ReadAll(res.Body)
	if err == nil && len(body) > 0 && res.Header.Get("Content-Encoding") == "gzip" {
		var unzipped io.Reader
		if unzipped, err = gzip.NewReader(bytes.NewReader(body)); err == nil {
			body, err = io.ReadAll(unzipped)
		}
	}
	return diffResponse{status: res.StatusCode, header: res.Header, trailer: res.Trailer, body: string(body), err: err}
}

func (got diffResponse) differenceFrom(want diffResponse, ignored ...string) string {
	switch {
	case got.err != nil || want.err != nil:
		return fmt.Sprintf("the error is %v, and without the cache %v", got.err, want.err)
	case got.status != want.status:
		return fmt.Sprintf("the status is %d, want %d", got.status, want.status)
	case got.body != want.body:
		return fmt.Sprintf("the body is %.70q (%d bytes), want %.70q (%d bytes)", got.body, len(got.body), want.body, len(want.body))
	case got.trailer.Get("X-Sum") != want.trailer.Get("X-Sum"):
		return fmt.Sprintf("the trailer is %v, want %v", got.trailer, want.trailer)
	}

	ignored = append(ignored, "Age", "Date", "Cache-Status")
	// net/http chooses between a length and chunks, and a compressed length depends on the flushes.
	if got.header["Content-Length"] == nil || want.header["Content-Length"] == nil || got.header["Content-Encoding"] != nil {
		ignored = append(ignored, "Content-Length")
	}
	if got.header["X-User"] == nil && (got.header["Age"] != nil || strings.Contains(got.header.Get("Cache-Status"), "fwd-status=304")) {
		ignored = append(ignored, "X-User") // only the request that ran the handler gets it
	}
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(got.header)), slices.Sorted(maps.Keys(want.header))) {
		values, wanted := got.header[name], want.header[name]
		if name == "X-Request-Id" { // a hit does not have the backend's echo
			values, wanted = slices.Compact(slices.Clone(values)), slices.Compact(slices.Clone(wanted))
		}
		if !slices.Equal(values, wanted) && !slices.Contains(ignored, name) {
			return fmt.Sprintf("%s is %q, want %q, in a %d", name, values, wanted, got.status)
		}
	}
	return ""
}

// diffServe runs a real server, since a recorder does not treat HEAD, trailers or a missing
// Content-Type as one does. Its connections are pipes, which work on the fake clock.
func diffServe(t *testing.T, handler http.Handler) *http.Transport {
	listener := &diffListener{conns: make(chan net.Conn), closed: make(chan struct{})}
	server := &http.Server{Handler: handler, ErrorLog: log.New(t.Output(), "", 0)}
	go func() { _ = server.Serve(listener) }()
	transport := &http.Transport{DialContext: listener.dial, DisableCompression: true}
	t.Cleanup(func() {
		transport.CloseIdleConnections()
		_ = server.Close()
	})
	return transport
}

type diffListener struct {
	conns  chan net.Conn
	closed chan struct{}
}

func (l *diffListener) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case l.conns <- server:
		return client, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *diffListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *diffListener) Close() error   { close(l.closed); return nil }
func (l *diffListener) Addr() net.Addr { return &net.UnixAddr{Name: "pipe"} }
