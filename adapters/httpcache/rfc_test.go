package httpcache_test

import (
	"cmp"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tiercache/tiercache/adapters/httpcache"
)

// In the rfc*_test.go files, a case's name starts with the section of the file's RFC that it checks.
// The cache shortens lifetimes by up to a tenth, so no case looks at a response within that tenth.

const (
	rfcTag      = `ETag: "a"`
	rfcNoon     = "Fri, 31 Dec 1999 12:00:00 GMT"
	rfcModified = "Last-Modified: " + rfcNoon
	rfcCC       = "Cache-Control: "

	rfcReplaced  = "fwd=stale; stored"
	rfcValidated = "fwd=stale; fwd-status=304; stored"

	rfcPanic = -1 // as a status, it makes the handler panic
)

// rfcDate returns the date that is so many seconds after the start of the fake clock.
func rfcDate(seconds int) string {
	return time.Date(2000, 1, 1, 0, 0, seconds, 0, time.UTC).Format(http.TimeFormat)
}

func rfcSleep(seconds int) { time.Sleep(time.Duration(seconds) * time.Second) }

// rfcTick separates two requests. At one instant of the fake clock, they would share a revalidation.
func rfcTick() { time.Sleep(time.Millisecond) }

// rfcFields splits a header that is written as "A: 1 | B: 2".
func rfcFields(header string) []string {
	if header == "" {
		return nil
	}
	return strings.Split(header, " | ")
}

// An rfcAnswer is what one run of the handler does. The body is the number of the run.
type rfcAnswer struct {
	status int    // 0 means 200
	header string // for rfcFields
	delay  int    // in seconds
}

// An rfcOrigin records the requests that reach the handler.
type rfcOrigin struct {
	s        *site
	mu       sync.Mutex // guards requests
	requests []http.Header
}

// rfcServe installs a handler that gives the answers in turn, and then repeats the last.
func rfcServe(s *site, answers ...rfcAnswer) *rfcOrigin {
	o := &rfcOrigin{s: s}
	s.serve(func(w http.ResponseWriter, r *http.Request) {
		o.mu.Lock()
		o.requests = append(o.requests, r.Header.Clone())
		run := len(o.requests)
		o.mu.Unlock()

		a := answers[min(run, len(answers))-1]
		rfcSleep(a.delay)
		if a.status == rfcPanic {
			panic("broken")
		}
		addFields(w.Header(), rfcFields(a.header)...)
		w.WriteHeader(cmp.Or(a.status, http.StatusOK))
		if r.Method != http.MethodHead && a.status != http.StatusNotModified && a.status != http.StatusNoContent {
			respond(w, run)
		}
	})
	return o
}

// wantSent checks fields of the handler's latest request. "A: " means that A is absent.
func (o *rfcOrigin) wantSent(header string) {
	o.s.Helper()
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, field := range rfcFields(header) {
		name, want, _ := strings.Cut(field, ": ")
		if got := strings.Join(o.requests[len(o.requests)-1].Values(name), ", "); got != want {
			o.s.Errorf("the handler got %s: %q, want %q", name, got, want)
		}
	}
}

func rfcGet(s *site, header string) *reply { return s.do("GET /", rfcFields(header)...) }

// rfcWant checks a reply's status, body and fields. "A: " means that A is absent.
func rfcWant(r *reply, status int, body, header string) {
	r.t.Helper()
	if <-r.done; r.panicked != nil {
		r.t.Fatalf("the request panicked: %v", r.panicked)
	}
	if got := r.wantCode(status).Body.String(); got != body {
		r.t.Errorf("the body is %q, want %q", got, body)
	}
	for _, field := range rfcFields(header) {
		name, want, _ := strings.Cut(field, ": ")
		r.wantField(name, want)
	}
}

func rfcRun(t *testing.T, name string, opts httpcache.Options, test func(*site)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { bubble(t, opts, test) })
}

// An rfcLifetime says for how many seconds after it arrives a response is reused without the handler.
type rfcLifetime struct {
	name    string
	status  int
	header  string
	seconds int
}

func rfcLifetimes(t *testing.T, opts httpcache.Options, cases []rfcLifetime) {
	t.Helper()
	for _, c := range cases {
		rfcRun(t, c.name, opts, func(s *site) {
			rfcServe(s, rfcAnswer{status: c.status, header: c.header})
			status := cmp.Or(c.status, http.StatusOK)
			body := s.do("GET /").wantCode(status).Body.String()
			if lifetime := time.Duration(c.seconds) * time.Second; lifetime > 0 {
				time.Sleep(lifetime * 89 / 100)
				s.do("GET /").want(body, hit).wantCode(status)
				time.Sleep(lifetime * 11 / 100)
			}
			s.wantRuns(1)
			rfcTick()
			s.do("GET /").wantCode(status)
			s.wantRuns(2)
		})
	}
}

// An rfcReuse stores the response "1", and says what a request gets so many seconds later.
type rfcReuse struct {
	name     string
	response string
	after    int
	request  string
	want     string // "1", the handler's next response "2", or "" for the cache's own 504
}

// rfcReuses runs cases in which the handler's second response has the given status.
func rfcReuses(t *testing.T, status int, cases []rfcReuse) {
	t.Helper()
	for _, c := range cases {
		rfcRun(t, c.name, httpcache.Options{}, func(s *site) {
			rfcServe(s, rfcAnswer{header: c.response}, rfcAnswer{status: status})
			s.do("GET /")
			rfcSleep(c.after)
			r := rfcGet(s, c.request)
			synctest.Wait()
			switch c.want {
			case "1":
				rfcWant(r, http.StatusOK, "1", "")
			case "2":
				rfcWant(r, status, "2", "")
			default:
				r.wantCode(http.StatusGatewayTimeout)
				s.wantRuns(1)
			}
		})
	}
}
