package httpcache_test

import (
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/tiercache/tiercache/adapters/httpcache"
)

const rfcDigits = "0123456789"

func rfcStore(s *site, body, header string) {
	s.serve(func(w http.ResponseWriter, _ *http.Request) { respond(w, body, rfcFields(fresh+" | "+header)...) })
	s.do("GET /").want(body, stored)
}

func TestRFC9110Ranges(t *testing.T) {
	const first, whole = "Range: bytes=0-1", "Content-Range: "
	const described = rfcTag + " | " + rfcModified + " | Content-Type: a/b | Content-Location: /a | Vary: A"
	for _, c := range []struct {
		name, stored, request string
		status                int
		body, header          string
	}{
		{"14.1.2 both ends are included", described, "Range: bytes=2-4", 206, "234", "Content-Range: bytes 2-4/10 | Content-Length: 3"},
		{"14.1.2 an open end", described, "Range: bytes=8-", 206, "89", "Content-Range: bytes 8-9/10"},
		{"14.1.2 an end beyond the body", described, "Range: bytes=8-99", 206, "89", "Content-Range: bytes 8-9/10"},
		{"14.1.2 a suffix", described, "Range: bytes=-3", 206, "789", "Content-Range: bytes 7-9/10"},
		{"14.1.2 a suffix longer than the body", described, "Range: bytes=-99", 206, rfcDigits, "Content-Range: bytes 0-9/10"},
		{"14.1.2 one range that fits is enough", described, "Range: bytes=20-30, 0-1", 206, "01", "Content-Range: bytes 0-1/10"},
		{"14.1.2 ranges count encoded bytes", "Content-Encoding: br | Content-Length: 10", first, 206, "01", "Content-Encoding: br | Content-Length: 2"},
		{"14.2 an end beyond 64 bits gets the whole body", described, "Range: bytes=8-99999999999999999999", 200, rfcDigits, whole},
		{"14.2 an empty suffix gets the whole body", described, "Range: bytes=-0", 200, rfcDigits, whole},
		{"14.2 so does one beside a range that fits", described, "Range: bytes=0-1,-0", 200, rfcDigits, whole},
		{"14.2 too many ranges get the whole body", described, first + strings.Repeat(",0-0", 64), 200, rfcDigits, whole},
		{"14.3 a page that refuses ranges", "Accept-Ranges: none", first, 200, rfcDigits, "Accept-Ranges: none"},
		{"15.3.7 a part has the fields of the whole", described, first, 206, "01", described + " | " + fresh + " | Age: 0 | Date: " + rfcDate(0)},

		{"13.1.5 the same tag", described, first + ` | If-Range: "a"`, 206, "01", ""},
		{"13.1.5 another tag", described, first + ` | If-Range: "b"`, 200, rfcDigits, whole},
		{"13.1.5 a weak tag in the request", described, first + ` | If-Range: W/"a"`, 200, rfcDigits, whole},
		{"13.1.5 a weak tag in the cache", `ETag: W/"a"`, first + ` | If-Range: "a"`, 200, rfcDigits, whole},
		{"13.1.5 the same date", described, first + " | If-Range: " + rfcNoon, 206, "01", ""},
		{"13.1.5 a later date", described, first + " | If-Range: " + rfcDate(0), 200, rfcDigits, whole},
		{"13.1.5 a date too recent to be strong", "Last-Modified: " + rfcDate(0), first + " | If-Range: " + rfcDate(0), 200, rfcDigits, whole},
		{"13.1.5 Date is no validator", rfcTag, first + " | If-Range: " + rfcDate(0), 200, rfcDigits, whole},
		{"13.1.5 neither a tag nor a date", described, first + " | If-Range: a", 200, rfcDigits, whole},
		{"13.1.5 If-Range without Range", described, `If-Range: "a"`, 200, rfcDigits, whole},
		{"13.1.5 another tag excuses a range that does not fit", described, `Range: bytes=20- | If-Range: "b"`, 200, rfcDigits, whole},
		{"13.2.2 a matching tag comes before the range", described, first + ` | If-None-Match: "a"`, 304, "", whole},
		{"13.2.2 another tag leaves the range", described, first + ` | If-None-Match: "b"`, 206, "01", ""},
	} {
		rfcRun(t, c.name, httpcache.Options{}, func(s *site) {
			rfcStore(s, rfcDigits, c.stored)
			rfcWant(rfcGet(s, c.request).want(c.body, hit), c.status, c.body, c.header)
			s.do("GET /").want(rfcDigits, hit).wantField("Content-Range", "")
		})
	}
	for name, ranges := range map[string]string{"a start at the body's end": "10-", "two ranges beyond the body": "10-11,20-"} {
		rfcRun(t, "15.5.17 "+name, httpcache.Options{}, func(s *site) {
			rfcStore(s, rfcDigits, "Content-Encoding: br")
			// With the page's lifetime, a cache in front might store the error as the page.
			s.do("GET /", "Range: bytes="+ranges).wantCode(416).wantField("Content-Range", "bytes */10").
				wantField("Content-Encoding", "").wantField("Cache-Control", "")
		})
	}
}

func TestRFC9110WhereRangesApply(t *testing.T) {
	const first = "Range: bytes=0-0"
	rfcRun(t, "14.2 not to HEAD", httpcache.Options{}, func(s *site) {
		rfcStore(s, rfcDigits, "Content-Length: 10")
		rfcWant(s.do("HEAD /", first), 200, "", "Content-Range:  | Content-Length: 10")
	})
	rfcRun(t, "14.2 not to a status other than 200", httpcache.Options{}, func(s *site) {
		rfcServe(s, rfcAnswer{status: 404, header: fresh})
		s.do("GET /")
		rfcWant(s.do("GET /", first), 404, "1", "Content-Range: ")
	})
	rfcRun(t, "14.1.2 an empty body has no last byte", httpcache.Options{}, func(s *site) {
		rfcStore(s, "", rfcTag)
		rfcWant(s.do("GET /", "Range: bytes=-1"), 200, "", "Content-Range: ")
	})
	rfcRun(t, "14.2 a miss is left to the handler, and its part is not stored", httpcache.Options{}, func(s *site) {
		o := rfcServe(s, rfcAnswer{status: 206, header: fresh + " | Content-Range: bytes 0-0/10"}, rfcAnswer{header: fresh})
		s.do("GET /", first, `If-Range: "a"`).want("1", missed).wantCode(206)
		o.wantSent(first + ` | If-Range: "a"`)
		s.do("GET /").want("2", stored)
	})
	rfcRun(t, "14.2 to a response that has just been confirmed", httpcache.Options{}, func(s *site) {
		rfcExpire(s, rfcTag, rfcAnswer{status: 304})
		rfcWant(s.do("GET /", first), 206, "1", "Content-Range: bytes 0-0/1")
	})
}

func TestRFC9110SeveralRanges(t *testing.T) {
	rfcRun(t, "15.3.7.2 each part has its range and type, in the order asked", httpcache.Options{}, func(s *site) {
		rfcStore(s, rfcDigits, "Content-Type: a/b")
		r := s.do("GET /", "Range: bytes=-2,0-1").wantCode(206).wantField("Content-Range", "")
		kind, params, err := mime.ParseMediaType(r.Header().Get("Content-Type"))
		must(s.T, err)
		got := []string{kind}
		for parts := multipart.NewReader(r.Body, params["boundary"]); ; {
			part, err := parts.NextPart()
			if errors.Is(err, io.EOF) {
				break
			}
			must(s.T, err)
			body, err := io.ReadAll(part)
			must(s.T, err)
			got = append(got, part.Header.Get("Content-Type"), part.Header.Get("Content-Range"), string(body))
		}
		if want := []string{"multipart/byteranges", "a/b", "bytes 8-9/10", "89", "a/b", "bytes 0-1/10", "01"}; !slices.Equal(got, want) {
			s.Errorf("the response holds %q, want %q", got, want)
		}
	})
}
