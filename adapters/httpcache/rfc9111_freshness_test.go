package httpcache_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/tiercache/tiercache/adapters/httpcache"
)

func TestRFC9111Lifetimes(t *testing.T) {
	expires := "Expires: " + rfcDate(60)
	rfcLifetimes(t, httpcache.Options{}, []rfcLifetime{
		{"1.2.2 leading zeros", 0, rfcCC + "max-age=0060", 60},
		{"1.2.2 a number beyond 31 bits", 0, rfcCC + "max-age=2147483648", 3600},
		{"1.2.2 a number beyond 32 bits", 0, rfcCC + "s-maxage=4294967297", 3600},
		{"1.2.2 a number that overflows as nanoseconds", 0, rfcCC + "max-age=9223372037", 3600},
		{"1.2.2 a huge Age", 0, fresh + " | Age: 99999999999999999999", 0},
		{"1.2.2 a huge Age uses up a huge lifetime", 0, rfcCC + "max-age=99999999999999999999 | Age: 99999999999999999999", 0},

		{"4.2.1 a longer s-maxage beats max-age", 0, rfcCC + "max-age=0, s-maxage=60", 60},
		{"4.2.1 s-maxage=0 beats max-age", 0, fresh + " | " + rfcCC + "s-maxage=0", 0},
		{"4.2.1 Expires is measured from a slow clock's Date", 0, expires + " | Date: " + rfcDate(-30), 60},
		{"4.2.1 Expires is measured from a fast clock's Date", 0, expires + " | Date: " + rfcDate(40), 20},
		{"4.2.1 Expires before Date", 0, expires + " | Date: " + rfcDate(90), 0},
		{"4.2.1 Expires with an invalid Date", 0, expires + " | Date: soon", 60},
		{"4.2.1 a second Expires does not extend the first", 0, "Expires: " + rfcDate(-1) + " | " + expires, 0},
		{"4.2.1 a second max-age does not extend the first", 0, fresh + ", max-age=600", 60},
		{"4.2.1 a fraction is invalid", 0, rfcCC + "max-age=60.0", 0},
		{"4.2.1 a sign is invalid", 0, rfcCC + "max-age=+60", 0},
		{"4.2.1 a unit is invalid", 0, rfcCC + "max-age=60s", 0},
		{"4.2.1 single quotes are invalid", 0, rfcCC + "max-age='60'", 0},
		{"4.2.1 a missing number is invalid", 0, rfcCC + "max-age | " + expires, 0},
		{"4.2.1 a space before the equals sign is invalid", 0, rfcCC + "max-age =60", 0},
		{"4.2.1 a space after the equals sign is invalid", 0, rfcCC + "max-age= 60", 0},
		{"4.2.1 max-age does not stand in for an invalid s-maxage", 0, fresh + ", s-maxage=x", 0},

		{"4.2.3 Age shortens Expires", 0, expires + " | Age: 30", 30},
		{"4.2.3 Age counts if Date shows less", 0, fresh + " | Age: 30 | Date: " + rfcDate(-10), 30},
		{"4.2.3 Date counts if Age shows less", 0, fresh + " | Age: 10 | Date: " + rfcDate(-30), 30},
		{"4.2.3 a future Date adds no time", 0, fresh + " | Date: " + rfcDate(600), 60},
		{"4.2.3 a Date from centuries ago", 0, fresh + " | Date: Mon, 01 Jan 1601 00:00:00 GMT", 0},

		{"5.1 the first of a list of ages", 0, fresh + " | Age: 30, 0", 30},
		{"5.1 the first of two Age lines", 0, fresh + " | Age: 0 | Age: 600", 60},
		{"5.1 a word as Age is ignored", 0, fresh + " | Age: old", 60},
		{"5.1 a negative Age is ignored", 0, fresh + " | Age: -30", 60},
		{"5.1 a fraction as Age is ignored", 0, fresh + " | Age: 600.0", 60},

		{"5.3 max-age beats a past Expires", 0, fresh + " | Expires: " + rfcNoon, 60},
		{"5.3 max-age beats an invalid Expires", 0, fresh + " | Expires: 0", 60},
		{"5.3 max-age=0 beats Expires", 0, rfcCC + "max-age=0 | " + expires, 0},
		{"5.3 s-maxage beats Expires", 0, rfcCC + "s-maxage=20 | " + expires, 20},
		{"5.3 Expires at this very second", 0, "Expires: " + rfcDate(0), 0},
		{"5.3 Expires in the last year that has four digits", 0, "Expires: Fri, 31 Dec 9999 23:59:59 GMT", 3600},
		{"5.4 Pragma means nothing in a response", 0, fresh + " | Pragma: no-cache", 60},
	})
}

func TestRFC9111Dates(t *testing.T) {
	rfcLifetimes(t, httpcache.Options{}, []rfcLifetime{
		{"4.2 the format of RFC 850", 0, "Expires: Saturday, 01-Jan-00 00:01:00 GMT", 60},
		{"4.2 a short year under 50 years ahead is in the future", 0, "Expires: Friday, 01-Jan-49 00:00:00 GMT", 3600},
		{"4.2 a short year over 50 years ahead is in the past", 0, "Expires: Friday, 01-Jan-60 00:00:00 GMT", 0},
		{"4.2 the format of asctime", 0, "Expires: Sat Jan  1 00:01:00 2000", 60},
		{"4.2 upper case", 0, "Expires: SAT, 01 JAN 2000 00:01:00 GMT", 60},
		{"4.2 lower case", 0, "Expires: sat, 01 jan 2000 00:01:00 gmt", 60},
		{"4.2 UTC is not GMT", 0, "Expires: Sat, 01 Jan 2000 00:01:00 UTC", 0},
		{"4.2 another zone in the format of RFC 850", 0, "Expires: Saturday, 01-Jan-00 00:01:00 EST", 0},
		{"4.2 an offset", 0, "Expires: Sat, 01 Jan 2000 00:01:00 +0000", 0},
		{"5.3 an empty date", 0, "Expires: ", 0},
		{"5.3 an ISO date", 0, "Expires: 2000-01-01T00:01:00Z", 0},
		{"5.3 a day that does not exist", 0, "Expires: Wed, 30 Feb 2000 00:00:00 GMT", 0},
		{"5.3 an hour of one digit", 0, "Expires: Sat, 01 Jan 2000 0:01:00 GMT", 0},
		{"5.3 a fraction of a second", 0, "Expires: Sat, 01 Jan 2000 00:01:00.5 GMT", 0},
		{"5.3 doubled spaces", 0, "Expires: Sat,  01  Jan  2000 00:01:00 GMT", 0},
	})
}

func TestRFC9111Heuristics(t *testing.T) {
	modified := "Last-Modified: " + rfcDate(-600)
	rfcLifetimes(t, httpcache.Options{}, []rfcLifetime{{"4.2.2 off by default", 0, modified, 0}})
	cases := []rfcLifetime{
		{"4.2.2 at most HeuristicTTL", 0, rfcModified, 120},
		{"4.2.2 less the age", 0, modified + " | Age: 30", 30},
		{"4.2.2 not without Last-Modified", 0, rfcTag, 0},
		{"4.2.2 not from an invalid Last-Modified", 0, "Last-Modified: once", 0},
		{"4.2.2 not from a future Last-Modified", 0, "Last-Modified: " + rfcDate(600), 0},
		{"4.2.2 not beside max-age", 0, modified + " | " + rfcCC + "max-age=10", 10},
		{"4.2.2 not beside max-age=0", 0, modified + " | " + rfcCC + "max-age=0", 0},
		{"4.2.2 not beside an invalid max-age", 0, modified + " | " + rfcCC + "max-age=x", 0},
		{"4.2.2 not beside a past Expires", 0, modified + " | Expires: " + rfcNoon, 0},
		{"4.2.2 not beside an invalid Expires", 0, modified + " | Expires: 0", 0},
		{"4.2.2 not beside an empty Expires", 0, modified + " | Expires: ", 0},
		{"4.2.2 not beside no-cache", 0, modified + " | " + rfcCC + "no-cache", 0},
		{"4.2.2 not beside private", 0, modified + " | " + rfcCC + "private", 0},
		{"4.2.2 HeuristicTTL does not cap a stated lifetime", 0, modified + " | " + rfcCC + "max-age=300", 300},
		{"5.2.2.9 public allows it for any status", 302, modified + " | " + rfcCC + "public", 60},
	}
	for _, status := range []int{200, 203, 204, 300, 301, 308, 404, 405, 410, 414} {
		cases = append(cases, rfcLifetime{fmt.Sprint("4.2.2 a tenth of the time since the change for ", status), status, modified, 60})
	}
	for _, status := range []int{201, 202, 299, 302, 303, 307, 400, 403, 500, 503} {
		cases = append(cases, rfcLifetime{fmt.Sprint("4.2.2 not for ", status), status, modified, 0})
	}
	rfcLifetimes(t, httpcache.Options{HeuristicTTL: 2 * time.Minute, StoreServerErrors: true}, cases)
	rfcLifetimes(t, httpcache.Options{HeuristicTTL: time.Hour, MaxTTL: time.Minute}, []rfcLifetime{{"4.2.2 at most MaxTTL", 0, rfcModified, 60}})
}

func TestRFC9111Age(t *testing.T) {
	for _, c := range []struct {
		name   string
		answer rfcAnswer
		want   string // after 10 s in the cache
	}{
		{"4 the backend's Age is replaced", rfcAnswer{header: fresh + " | Age: 20 | Age: 1"}, "30"},
		{"4 an invalid Age is replaced", rfcAnswer{header: fresh + " | Age: old"}, "10"},
		{"4.2.3 an old Date counts", rfcAnswer{header: fresh + " | Date: " + rfcDate(-20)}, "30"},
		{"4.2.3 a future Date does not", rfcAnswer{header: fresh + " | Date: " + rfcDate(20)}, "10"},
		{"4.2.3 the handler's time counts", rfcAnswer{header: fresh, delay: 5}, "15"},
		{"4.2.3 the handler's time adds to Age", rfcAnswer{header: fresh + " | Age: 20", delay: 5}, "35"},
		{"4.2.3 an age beyond MaxTTL", rfcAnswer{header: rfcCC + "max-age=90000 | Age: 80000"}, "80010"},
	} {
		rfcRun(t, c.name, httpcache.Options{}, func(s *site) {
			rfcServe(s, c.answer)
			s.do("GET /")
			rfcSleep(10)
			other := s.neighbour(httpcache.Options{})
			rfcServe(other, rfcAnswer{status: 500})
			s.do("GET /").want("1", hit).wantField("Age", c.want)
			other.do("GET /").want("1", hit).wantField("Age", c.want)
		})
	}
	rfcRun(t, "4.2.3 the handler's time shortens the lifetime on every node", httpcache.Options{}, func(s *site) {
		rfcServe(s, rfcAnswer{header: rfcCC + "max-age=20", delay: 8})
		s.do("GET /").want("1", stored).wantField("Age", "")
		other := s.neighbour(httpcache.Options{})
		rfcServe(other, rfcAnswer{status: 418})
		rfcSleep(9)
		other.do("GET /").want("1", hit)
		rfcSleep(3)
		other.do("GET /").wantCode(418)
	})
}

func TestRFC9111KeepStale(t *testing.T) {
	for _, c := range []struct {
		name      string
		keep      time.Duration
		header    string
		after     int
		condition string
	}{
		{"within the default", 0, fresh, 640, `"a"`},
		{"beyond the default", 0, fresh, 661, ""},
		{"within the option", time.Hour, fresh, 3600, `"a"`},
		{"beyond the option", 20 * time.Second, fresh, 81, ""},
		{"negative", -1, fresh, 61, ""},
		{"negative with no-cache", -1, rfcCC + "no-cache", 1, ""},
		{"negative within stale-if-error", -1, fresh + ", stale-if-error=60", 100, `"a"`},
	} {
		rfcRun(t, c.name, httpcache.Options{KeepStale: c.keep}, func(s *site) {
			o := rfcServe(s, rfcAnswer{header: c.header + " | " + rfcTag})
			s.do("GET /")
			rfcSleep(c.after)
			rfcWant(s.do("GET /"), 200, "2", "")
			o.wantSent("If-None-Match: " + c.condition)
		})
	}
}
