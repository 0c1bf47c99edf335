package httpcache_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/tiercache/tiercache/adapters/httpcache"
)

func TestRFC9211Parameters(t *testing.T) {
	// After 70 s a lifetime of 60 s, shortened by up to 6 s, has been over for 10 to 16 s. The cache rounds that up.
	const ttl = "; ttl=-1[0-7]"
	for _, c := range []struct {
		name, stored, request string
		answer                rfcAnswer
		want                  string // a regular expression
	}{
		{"2.1 and 2.4 max-stale makes a hit with a negative ttl", rfcTag, rfcCC + "max-stale", rfcAnswer{}, hit + ttl},
		{"2.1 so does stale-while-revalidate", rfcCC + "stale-while-revalidate=60", "", rfcAnswer{}, hit + ttl},
		{"2.2 stale is more exact than a miss", "A: b", "", rfcAnswer{header: fresh}, rfcReplaced},
		{"2.2 stale is the reason even beside max-age", rfcTag, rfcCC + "max-age=600", rfcAnswer{header: fresh}, rfcReplaced},
		{"2.3 the handler's 304 is shown", rfcTag, "", rfcAnswer{status: 304}, rfcValidated},
		{"2.3 a hidden error is shown", rfcCC + "stale-if-error=60", "", rfcAnswer{status: 503}, "fwd=stale; fwd-status=503" + ttl},
		{"2.3 an error that is passed on needs no status", rfcTag, "", rfcAnswer{status: 503}, "fwd=stale"},
		{"2.5 a private response is not stored", rfcTag, "", rfcAnswer{header: rfcCC + "private"}, "fwd=stale"},
		{"2.5 nor is a private 304", rfcTag, "", rfcAnswer{status: 304, header: rfcCC + "private"}, "fwd=stale; fwd-status=304"},
		{"2.8 the cache explains its own 504", rfcTag, rfcCC + "only-if-cached", rfcAnswer{}, "detail=only-if-cached"},
	} {
		rfcRun(t, c.name, httpcache.Options{}, func(s *site) {
			rfcExpire(s, c.stored, c.answer)
			got := strings.Join(rfcGet(s, c.request).Header().Values("Cache-Status"), ", ")
			if !regexp.MustCompile("^tiercache; " + c.want + "$").MatchString(got) {
				s.Errorf("Cache-Status is %q, want tiercache; %s", got, c.want)
			}
		})
	}
	rfcRun(t, "2 the backend's members survive a 304, and the cache's own do not pile up", httpcache.Options{}, func(s *site) {
		rfcExpire(s, rfcTag+" | Cache-Status: a; hit | Cache-Status: b; hit", rfcAnswer{status: 304}, rfcAnswer{status: 304, header: "Cache-Status: c; hit"})
		for _, backend := range []string{"a; hit | b; hit", "c; hit"} {
			for _, outcome := range []string{rfcValidated, hit} {
				s.do("GET /").wantField("Cache-Status", backend+" | tiercache; "+outcome)
			}
			rfcSleep(70)
		}
	})
	rfcRun(t, "2.6 a request that shared a revalidation says so", httpcache.Options{}, func(s *site) {
		rfcExpire(s, rfcTag, rfcAnswer{status: 304, delay: 2})
		first, second := s.start("GET /"), s.start("GET /")
		first.want("1", rfcValidated)
		<-second.done
		if got := second.Header().Get("Cache-Status"); !strings.HasPrefix(got, "tiercache; fwd=stale") || !strings.HasSuffix(got, "; collapsed") {
			s.Errorf("Cache-Status is %q, want fwd=stale and collapsed", got)
		}
	})
}
