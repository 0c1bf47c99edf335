package httpcache_test

import (
	"testing"

	"github.com/tiercache/tiercache/adapters/httpcache"
)

func TestRFC9111ResponseDirectives(t *testing.T) {
	rfcLifetimes(t, httpcache.Options{}, []rfcLifetime{
		{"5.2 names have any case", 0, fresh + ", No-StOrE", 0},
		{"5.2 empty members and tabs are skipped", 0, rfcCC + ",\tmax-age=60 ,,", 60},
		{"5.2 a quoted number may have escapes", 0, rfcCC + `max-age="6\0"`, 60},
		{"5.2 directives within quotes do not count", 0, rfcCC + `x="no-store, max-age=1", max-age=60`, 60},
		{"5.2 a semicolon does not separate directives", 0, fresh + "; private", 0},
		{"5.2.2.2 must-revalidate allows reuse while fresh", 0, fresh + ", must-revalidate", 60},
		{"5.2.2.3 must-understand lifts no-store for a known status", 0, fresh + ", no-store, must-understand", 60},
		{"5.2.2.3 must-understand keeps no-store for an unknown status", 299, fresh + ", no-store, must-understand", 0},
		{"5.2.2.3 must-understand alone forbids an unknown status", 499, fresh + ", must-understand", 0},
		{"5.2.2.3 must-understand does not lift private", 0, fresh + ", private, must-understand", 0},
		{"5.2.2.4 no-cache beats a lifetime and a validator", 0, fresh + ", no-cache | " + rfcTag, 0},
		{"5.2.2.4 a list does not weaken a plain no-cache", 0, fresh + `, no-cache, no-cache="A"`, 0},
		{"5.2.2.5 no-store beats public", 0, rfcCC + "public, s-maxage=60, no-store", 0},
		{"5.2.2.7 a list does not weaken a plain private", 0, fresh + `, private, private="A"`, 0},
		{"5.2.2.7 private beats s-maxage", 0, rfcCC + "s-maxage=60, private", 0},
		{"5.2.2.8 proxy-revalidate allows reuse while fresh", 0, fresh + ", proxy-revalidate", 60},
		{"5.2.3 unknown directives are ignored", 0, fresh + ", no-storey, x-private=1, immutable", 60},
		{"5.2.3 request directives are ignored", 0, fresh + ", max-stale=600, min-fresh=50, only-if-cached", 60},
	})
	for _, directive := range []string{"no-store", "private"} {
		rfcRun(t, "5.2.2 "+directive+" is not kept for revalidation", httpcache.Options{}, func(s *site) {
			o := rfcServe(s, rfcAnswer{header: fresh + ", " + directive + " | " + rfcTag})
			s.do("GET /")
			rfcSleep(30) // the bypass has ended
			s.do("GET /").want("2", missed)
			o.wantSent("If-None-Match: ")
		})
	}
	rfcRun(t, "5.2 directives pass through in both directions", httpcache.Options{}, func(s *site) {
		const asked, answered = rfcCC + `no-transform, X="a, b"`, fresh + `,No-Transform, y="c"`
		o := rfcServe(s, rfcAnswer{header: answered})
		rfcWant(rfcGet(s, asked), 200, "1", answered)
		o.wantSent(asked)
		rfcWant(rfcGet(s, asked), 200, "1", answered)
	})
}

func TestRFC9111RequestDirectives(t *testing.T) {
	const tagged = fresh + " | " + rfcTag
	rfcReuses(t, 200, []rfcReuse{
		{"5.2 names have any case", fresh, 10, rfcCC + "NO-CACHE", "2"},
		{"5.2 a second line counts", fresh, 10, rfcCC + "x | " + rfcCC + "no-cache", "2"},
		{"5.2 a malformed field reaches the handler", fresh, 10, rfcCC + `x="`, "2"},
		{"5.2.3 unknown directives are ignored", fresh, 10, rfcCC + `x="no-cache", y`, "1"},
		{"5.2.3 a response's directive is ignored", fresh, 10, rfcCC + "private", "1"},

		{"5.2.1.1 max-age=0", fresh, 0, rfcCC + "max-age=0", "2"},
		{"5.2.1.1 max-age counts the backend's Age", fresh + " | Age: 20", 10, rfcCC + "max-age=25", "2"},
		{"5.2.1.1 max-age does not extend a lifetime", tagged, 70, rfcCC + "max-age=600", "2"},
		{"5.2.1.1 max-age with max-stale", tagged, 70, rfcCC + "max-age=600, max-stale=30", "1"},
		{"5.2.1.1 max-age limits max-stale", tagged, 70, rfcCC + "max-age=65, max-stale", "2"},

		{"4.2.4 nothing stale without leave", tagged, 61, "", "2"},
		{"5.2.1.2 within max-stale", tagged, 70, rfcCC + "max-stale=20", "1"},
		{"5.2.1.2 beyond max-stale", tagged, 81, rfcCC + "max-stale=20", "2"},
		{"5.2.1.2 max-stale counts the backend's Age", tagged + " | Age: 40", 41, rfcCC + "max-stale=20", "2"},
		{"5.2.1.2 max-stale skips no check of a response that was never fresh", tagged + " | Age: 100", 1, rfcCC + "max-stale=50", "2"},
		{"5.2.1.2 max-stale without a limit", tagged, 600, rfcCC + "max-stale", "1"},
		{"5.2.1.2 an invalid max-stale allows nothing", tagged, 70, rfcCC + "max-stale=x", "2"},
		{"5.2.1.2 without a validator, within a minute", fresh, 100, rfcCC + "max-stale", "1"},
		{"5.2.1.2 without a validator, after a minute", fresh, 121, rfcCC + "max-stale", "2"},
		{"5.2.1.2 max-stale shares nothing with credentials", tagged, 70, rfcCC + "max-stale | Authorization: x", "2"},
		{"5.2.2.2 must-revalidate beats max-stale", tagged + " | " + rfcCC + "must-revalidate", 70, rfcCC + "max-stale", "2"},
		{"5.2.2.4 no-cache beats max-stale", tagged + " | " + rfcCC + "no-cache", 1, rfcCC + "max-stale", "2"},
		{"5.2.2.8 proxy-revalidate beats max-stale", tagged + " | " + rfcCC + "proxy-revalidate", 70, rfcCC + "max-stale", "2"},
		{"5.2.2.10 s-maxage beats max-stale", tagged + " | " + rfcCC + "s-maxage=60", 70, rfcCC + "max-stale", "2"},

		{"5.2.1.3 min-fresh is met", fresh, 10, rfcCC + "min-fresh=40", "1"},
		{"5.2.1.3 min-fresh is not met", fresh, 10, rfcCC + "min-fresh=51", "2"},
		{"5.2.1.3 min-fresh counts the backend's Age", fresh + " | Age: 20", 10, rfcCC + "min-fresh=31", "2"},

		{"5.2.1.7 only-if-cached, fresh", fresh, 10, rfcCC + "only-if-cached", "1"},
		{"5.2.1.7 only-if-cached, nothing stored", rfcCC + "no-store", 0, rfcCC + "only-if-cached", ""},
		{"5.2.1.7 only-if-cached, another variant", fresh + " | Vary: A", 0, rfcCC + "only-if-cached | A: 1", ""},
		{"5.2.1.7 only-if-cached, stale", tagged, 70, rfcCC + "only-if-cached", ""},
		{"5.2.1.7 only-if-cached, stale within max-stale", tagged, 70, rfcCC + "only-if-cached, max-stale", "1"},
		{"5.2.1.7 only-if-cached, too old", fresh, 10, rfcCC + "only-if-cached, max-age=5", ""},
		{"5.2.1.7 only-if-cached with no-cache", fresh, 10, rfcCC + "only-if-cached, no-cache", ""},
		{"5.2.1.7 only-if-cached with credentials", fresh, 10, rfcCC + "only-if-cached | Cookie: a=b", ""},
		{"5.2.1.7 only-if-cached with If-Match", fresh, 10, rfcCC + `only-if-cached | If-Match: "b"`, ""},

		{"5.4 Pragma alone", fresh, 10, "Pragma: x, No-Cache", "2"},
		{"5.4 Pragma yields to Cache-Control", fresh, 10, "Pragma: no-cache | " + rfcCC + "max-age=30", "1"},
		{"5.4 an unknown Pragma", fresh, 10, "Pragma: x", "1"},
	})
	rfcRun(t, "5.2.1.5 no-store leaves the cache empty", httpcache.Options{}, func(s *site) {
		rfcServe(s, rfcAnswer{header: fresh + ", public"})
		rfcGet(s, rfcCC+"no-store").want("1", requested)
		s.do("GET /").want("2", stored)
	})
	rfcRun(t, "5.2.1.7 only-if-cached starts no revalidation", httpcache.Options{}, func(s *site) {
		rfcServe(s, rfcAnswer{header: fresh + ", stale-while-revalidate=60"})
		s.do("GET /")
		rfcSleep(70)
		rfcWant(rfcGet(s, rfcCC+"only-if-cached"), 200, "1", "")
		rfcSleep(1)
		s.wantRuns(1)
	})
}
