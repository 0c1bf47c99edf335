package httpcache_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/tiercache/tiercache/adapters/httpcache"
)

// rfcWindows returns the cases that hold for both directives.
func rfcWindows(section, directive string) []rfcReuse {
	window := fresh + ", " + directive + "=30"
	cases := []rfcReuse{
		{"within the window", window, 80, "", "1"},
		{"beyond the window", window + " | " + rfcTag, 91, "", "2"},
		{"a window longer than KeepStale", fresh + ", " + directive + "=3000", 2500, "", "1"},
		{"a window is cut to MaxTTL", fresh + ", " + directive + "=9000", 3661, "", "2"},
		{"the window follows Expires", rfcCC + directive + "=30 | Expires: " + rfcDate(60), 80, "", "1"},
		{"the window follows max-age=0", rfcCC + "max-age=0, " + directive + "=30", 20, "", "1"},
		{"a response arrives within its window", window + " | Age: 70", 10, "", "1"},
		{"Age uses up the window", window + " | Age: 70 | " + rfcTag, 21, "", "2"},
		{"no number", fresh + ", " + directive, 61, "", "2"},
		{"an invalid number", fresh + ", " + directive + "=1m", 61, "", "2"},
		{"the shorter of two", window + ", " + directive + "=600", 91, "", "2"},
		{"not with must-revalidate", window + ", must-revalidate", 61, "", "2"},
		{"not with proxy-revalidate", window + ", proxy-revalidate", 61, "", "2"},
		{"not with s-maxage", window + ", s-maxage=60", 61, "", "2"},
		{"not with no-cache", window + ", no-cache | " + rfcTag, 1, "", "2"},
		{"not for another variant", window + " | Vary: A", 70, "A: 1", "2"},
		{"not for credentials", window, 70, "Authorization: x", "2"},
		{"for credentials if public", window + ", public", 70, "Authorization: x", "1"},
		{"not for a request with no-cache", window, 70, rfcCC + "no-cache", "2"},
		{"not for a request with max-age", window, 70, rfcCC + "max-age=600", "2"},
		{"not for a request with min-fresh", window, 70, rfcCC + "min-fresh=1", "2"},
	}
	for i := range cases {
		cases[i].name = section + " " + cases[i].name
	}
	return cases
}

func TestRFC5861StaleWhileRevalidate(t *testing.T) {
	const window = rfcCC + "stale-while-revalidate=30 | " + rfcTag
	rfcReuses(t, 200, append(rfcWindows("3", "stale-while-revalidate"), []rfcReuse{
		{"3 a request cannot ask for it", fresh + " | " + rfcTag, 70, rfcCC + "stale-while-revalidate=600", "2"},
		{"3 stale-if-error does not imply it", fresh + ", stale-if-error=600", 70, "", "2"},
	}...))
	for _, c := range []struct {
		name   string
		answer rfcAnswer
		want   string
	}{
		{"3 nobody waits for a new response", rfcAnswer{header: fresh, delay: 5}, "2"},
		{"3 nobody waits for a 304", rfcAnswer{status: 304, delay: 5}, "1"},
	} {
		rfcRun(t, c.name, httpcache.Options{}, func(s *site) {
			o := rfcExpire(s, window, c.answer)
			start := time.Now()
			rfcWant(s.do("GET /", `If-None-Match: "b"`, "Range: bytes=0-0"), 206, "1", "Age: 70")
			rfcWant(s.do("GET /"), 200, "1", "Age: 70")
			if waited := time.Since(start); waited > 0 {
				s.Errorf("the requests waited for %v", waited)
			}
			rfcSleep(6)
			o.wantSent(`If-None-Match: "a" | Range: `)
			s.do("GET /").want(c.want, hit)
			s.wantRuns(2)
		})
	}
	rfcRun(t, "3 a failed revalidation neither ends the window nor extends it", httpcache.Options{}, func(s *site) {
		rfcExpire(s, window, rfcAnswer{status: 500})
		for range 3 {
			rfcWant(s.do("GET /"), 200, "1", "")
			rfcSleep(6)
		}
		rfcSleep(3)
		s.do("GET /").wantCode(500)
	})
	rfcRun(t, "3 a revalidation that finds the page gone ends the window", httpcache.Options{}, func(s *site) {
		rfcExpire(s, window, rfcAnswer{status: 404})
		s.do("GET /").wantCode(200)
		rfcSleep(1)
		s.do("GET /").wantCode(404)
	})
	rfcRun(t, "5 nothing is revalidated without a request", httpcache.Options{}, func(s *site) {
		rfcExpire(s, window)
		rfcSleep(60)
		s.wantRuns(1)
	})
}

func TestRFC5861StaleIfError(t *testing.T) {
	const window, tagged = rfcCC + "stale-if-error=30", fresh + " | " + rfcTag
	rfcReuses(t, 500, append(rfcWindows("4", "stale-if-error"), []rfcReuse{
		{"4 within a request's window", tagged, 80, window, "1"},
		{"4 beyond a request's window", tagged, 91, window, "2"},
		{"4 a request's window beside its max-age", tagged, 80, window + ", max-age=600", "1"},
		{"4 a request's window yields to must-revalidate", tagged + " | " + rfcCC + "must-revalidate", 70, window, "2"},
		{"4 it outlasts stale-while-revalidate", fresh + ", stale-while-revalidate=5, stale-if-error=60", 100, "", "1"},
	}...))
	for _, opts := range []httpcache.Options{{}, {StoreServerErrors: true}} {
		for status, isError := range map[int]bool{500: true, 502: true, 503: true, 504: true, rfcPanic: true, 501: false, 505: false, 404: false, 429: false} {
			rfcRun(t, fmt.Sprintf("4 status %d, StoreServerErrors %t", status, opts.StoreServerErrors), opts, func(s *site) {
				rfcExpire(s, window+" | A: 1", rfcAnswer{status: status, header: fresh + " | A: 2 | B: 2"})
				if !isError {
					rfcWant(s.do("GET /"), status, "2", "A: 2")
					return
				}
				rfcWant(s.do("GET /"), 200, "1", "Age: 70 | A: 1 | B: ")
				rfcSleep(10)
				rfcWant(s.do("GET /"), 200, "1", "Age: 80")
			})
		}
	}
	rfcRun(t, "4 an error does not make the response fresh", httpcache.Options{}, func(s *site) {
		rfcExpire(s, window, rfcAnswer{status: 500}, rfcAnswer{header: fresh})
		rfcWant(s.do("GET /"), 200, "1", "")
		rfcSleep(5)
		s.do("GET /").want("3", rfcReplaced)
	})
	rfcRun(t, "4 a request's window is for that request alone", httpcache.Options{}, func(s *site) {
		rfcExpire(s, rfcTag, rfcAnswer{status: 500})
		rfcWant(s.do("GET /", window), 200, "1", "")
		s.do("GET /").wantCode(500)
	})
	rfcRun(t, "4 the window closes while the handler runs", httpcache.Options{}, func(s *site) {
		rfcExpire(s, window+" | "+rfcTag, rfcAnswer{status: 500, delay: 9})
		rfcSleep(13)
		s.do("GET /").wantCode(500)
	})
	rfcRun(t, "4 it covers HEAD, ranges and conditions", httpcache.Options{}, func(s *site) {
		rfcExpire(s, window+" | "+rfcTag, rfcAnswer{status: 500})
		rfcWant(s.do("HEAD /"), 200, "", rfcTag)
		rfcWant(s.do("GET /", "Range: bytes=0-0"), 206, "1", rfcTag)
		rfcWant(s.do("GET /", `If-None-Match: "a"`), 304, "", rfcTag)
	})
}
