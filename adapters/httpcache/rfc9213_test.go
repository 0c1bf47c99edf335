package httpcache_test

import (
	"testing"
	"time"

	"github.com/tiercache/tiercache/adapters/httpcache"
)

const rfcCDN = "CDN-Cache-Control: "

func TestRFC9213Lifetimes(t *testing.T) {
	const both = fresh + " | " + rfcCDN // a lifetime of 60 s shows that the targeted field was ignored
	rfcLifetimes(t, httpcache.Options{}, []rfcLifetime{
		{"2.1 lines are joined", 0, both + "public | " + rfcCDN + "max-age=20", 20},
		{"2.1 parameters are ignored", 0, both + `max-age=20;a=1;b="x,y"`, 20},
		{"2.1 unknown members of any type are ignored", 0, both + `a=1.5, b=(c "d");e, f=:YQ==:, g=?0, h=i/j, max-age=20`, 20},
		{"2.1 a string hides directives", 0, both + `a="no-store", max-age=20`, 20},
		{"2.1 a true flag", 0, both + "max-age=20, no-store=?1", 0},
		{"2.1 the largest integer", 0, both + "max-age=999999999999999", 3600},
		{"2.1 an empty field is ignored", 0, both, 60},
		{"2.1 a field with upper case is ignored", 0, both + "Max-Age=200", 60},
		{"2.1 a field with a stray character is ignored", 0, both + "max-age=200, &", 60},
		{"2.1 a field with a last comma is ignored", 0, both + "max-age=200,", 60},
		{"2.1 a field with a stray space is ignored", 0, both + "max-age =200", 60},
		{"2.1 a field with too long a number is ignored", 0, both + "max-age=1000000000000000", 60},
		{"2.1 an invalid field still forbids", 0, both + "No-Store", 0},
		{"2.1 a decimal is no lifetime", 0, rfcCDN + "max-age=200.0", 0},
		{"2.1 a string is no lifetime", 0, rfcCDN + `max-age="200"`, 0},
		{"2.1 a negative number is no lifetime", 0, rfcCDN + "max-age=-200", 0},

		{"2.2 it is enough by itself", 0, rfcCDN + "max-age=20", 20},
		{"2.2 it extends max-age", 0, both + "max-age=200", 200},
		{"2.2 it shortens s-maxage", 0, rfcCC + "s-maxage=60 | " + rfcCDN + "max-age=20", 20},
		{"2.2 it beats a past Expires", 0, "Expires: 0 | " + rfcCDN + "max-age=20", 20},
		{"2.2 it beats no-store and no-cache", 0, rfcCC + "no-store, no-cache | " + rfcCDN + "max-age=20", 20},
		{"2.2 it does not beat private, on purpose", 0, rfcCC + "private | " + rfcCDN + "max-age=20", 0},
		{"2.2 it borrows no max-age", 0, both + "public", 0},
		{"2.2 it borrows no Expires", 0, "Expires: " + rfcDate(60) + " | " + rfcCDN + "public", 0},
		{"2.2 its max-age=0 counts", 0, both + "max-age=0", 0},
		{"2.2 its no-store counts", 0, both + "max-age=20, no-store", 0},
		{"2.2 its no-cache counts", 0, both + "max-age=20, no-cache", 0},
		{"2.2 its private counts", 0, both + "max-age=20, private", 0},
		{"2.2 its s-maxage counts", 0, both + "max-age=200, s-maxage=20", 20},
		{"2.2 a field for another cache is ignored", 0, fresh + " | Other-Cache-Control: no-store", 60},
		{"2.3 Age counts against it", 0, both + "max-age=200 | Age: 100", 100},
	})
	rfcLifetimes(t, httpcache.Options{HeuristicTTL: time.Minute}, []rfcLifetime{
		{"2.2 a hidden Expires does not stop heuristics", 0, rfcModified + " | Expires: 0 | " + rfcCDN + "public", 60},
	})
}

func TestRFC9213Reuse(t *testing.T) {
	const targeted = rfcTag + " | " + rfcCDN + "max-age=60"
	rfcReuses(t, 500, []rfcReuse{
		{"2.2 its must-revalidate counts", targeted + ", must-revalidate", 70, rfcCC + "max-stale", "2"},
		{"2.2 its stale-if-error counts", targeted + ", stale-if-error=60 | " + rfcCC + "must-revalidate", 70, "", "1"},
		{"2.2 its stale-while-revalidate counts", targeted + ", stale-while-revalidate=60 | " + rfcCC + "s-maxage=5", 70, "", "1"},
		{"2.2 it borrows no stale-if-error", targeted + " | " + rfcCC + "stale-if-error=60", 70, "", "2"},
		{"2.2 its public counts", targeted + ", public", 10, "Authorization: x", "1"},
		{"2.1 a false public does not", targeted + ", public=?0", 10, "Authorization: x", "2"},
		{"2.2 it borrows no public", targeted + " | " + rfcCC + "public", 10, "Authorization: x", "2"},
		{"2 it means nothing in a request", fresh, 10, rfcCDN + "no-cache", "1"},
	})
	rfcRun(t, "2.2 all the fields reach the client, apart from the private ones", httpcache.Options{}, func(s *site) {
		const header = targeted + `, no-cache="A" | Cache-Control: max-age=1, private="B" | Other-Cache-Control: max-age=5 | Expires: 0`
		rfcServe(s, rfcAnswer{header: header + " | A: 1 | B: 1"})
		rfcWant(s.do("GET /"), 200, "1", header+" | A: 1 | B: 1")
		rfcWant(s.do("GET /"), 200, "1", header+" | A:  | B: ")
	})
	rfcRun(t, "2.2 it outlasts a 304 that has only Cache-Control", httpcache.Options{}, func(s *site) {
		rfcExpire(s, targeted, rfcAnswer{status: 304, header: rfcCC + "max-age=0"})
		s.do("GET /").want("1", rfcValidated)
		rfcSleep(50)
		s.do("GET /").want("1", hit)
	})
}
