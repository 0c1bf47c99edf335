package httpcache_test

import (
	"net/http"
	"regexp"
	"testing"

	"github.com/tiercache/tiercache/adapters/httpcache"
	"github.com/tiercache/tiercache/driver"
	"github.com/tiercache/tiercache/internal/wire"
)

// Nodes of different releases share these keys and bytes. A key that changes
// is no longer reached by another release's invalidations.
const (
	goldenVersion = 0x7fc933ad9c5fd7ac
	goldenURL     = "GET http://Example.com:80/a%20b?c=d"
	goldenKey     = "tc:pages:example.com/a%20b?c=d"

	legacyEnglish = "6c60e67b43b21687dc93567708a03339a6af1f4718b0e8dddf2cba498e1f9ea7"
	legacyFrench  = "b2ef38fad8c7e5f0c946bd11a37377a993a6f554af81124da00f8df505633ef8"
	english       = "2d11d9385ebaaa1286d37deb052d9db94c7a1bce4b22bd7a78d028c857b4f999"
	french        = "0263e067d1dcf4523b482c9dccbdecffa19b35e90386e69ba02074c012795676"

	asker = "6c5ee6d0df5087e19cc68ed3b69d374cc6e4cf6f779bbbd0a58f6dcfba815dea"

	// legacyDropped is what the first release stores as "dropped".
	legacyDropped = "\x91\xacContent-Type"
)

func goldenPayload(dropped, selector, generation string) string {
	return "\x8b" +
		"\xa6status\xcc\xc8" +
		"\xa7dropped" + dropped +
		"\xa6header\x93" +
		"\x82\xa4name\xadCache-Control\xa6values\x91\xaamax-age=60" +
		"\x82\xa4name\xacContent-Type\xa6values\x91\xaatext/plain" +
		"\x82\xa4name\xa4Vary\xa6values\x91\xa4lang" +
		"\xa4body\xc4\x04page" +
		"\xa4made\xd3\x00\x03\x5d\x01\x3b\x37\xe0\x00" +
		"\xa3age\xd3\x00\x00\x00\x00\x00\x00\x00\x07" +
		"\xa6public\xc2" +
		"\xa4vary\x91\xa4Lang" +
		"\xa8selector\xd9\x40" + selector +
		"\xaageneration\xba" + generation +
		"\xa4tags\x92\xa1a\xa1b"
}

func (s *site) serveGolden(control string) {
	s.serve(func(w http.ResponseWriter, r *http.Request) {
		httpcache.Tag(r.Context(), "b", "a", "b")
		w.Header().Set("Content-Type", "text/plain")
		respond(w, "page", control, "Vary: lang", "Age: 7")
	})
	cached := s.handler
	s.handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		addFields(w.Header(), "Content-Type: text/html", "Request-Id: 1")
		cached.ServeHTTP(w, r)
	})
}

func (s *site) command(args ...string) string {
	reply := s.redis.Do(s.Context(), []driver.Command{{Args: args, KeyAt: 1}})[0]
	must(s.T, reply.Err)
	return reply.Text
}

func (s *site) envelope(key string) wire.Envelope {
	s.Helper()
	envelope, err := wire.Unframe(s.command("GET", key)).Decode()
	if err != nil {
		s.Fatalf("%s: %v", key, err)
	}
	return envelope
}

func TestFormat(t *testing.T) {
	bubble(t, httpcache.Options{}, func(s *site) {
		s.serveGolden(fresh)
		s.do(goldenURL, "Lang: en")
		s.do(goldenURL, "Lang: fr")

		check := func(key, selector, legacySelector string) (generation string) {
			envelope := s.envelope(key)
			got := string(envelope.Payload)
			generation = regexp.MustCompile(`[A-Z2-7]{26}`).FindString(got)
			want := goldenPayload("\x92\xacContent-Type\xd9\x4a:selector="+selector, legacySelector, generation)
			if got != want || envelope.Version != goldenVersion {
				s.Errorf("%s holds version %#x\n%+q, want %#x\n%+q", key, envelope.Version, got, uint64(goldenVersion), want)
			}
			return generation
		}
		generation := check(goldenKey, english, legacyEnglish)
		check("tc:pages:#"+generation+":"+french, french, legacyFrench)
	})
}

func TestFormatOfTheExtension(t *testing.T) {
	for control, want := range map[string]string{
		"max-age=60, stale-while-revalidate=30, stale-if-error=90": ":selector=" + english + "&stale-if-error=1m30s&stale-while-revalidate=30s",
		"max-age=60, must-revalidate":                              ":must-revalidate=1&selector=" + english,
		"max-age=7, stale-if-error=5":                              ":asker=" + asker + "&never-fresh=1&selector=" + english + "&stale-if-error=5s",
	} {
		bubble(t, httpcache.Options{}, func(s *site) {
			s.serveGolden("Cache-Control: " + control)
			s.do(goldenURL, "Lang: en")
			if got := regexp.MustCompile(`:[a-z]+[-=][-=&a-z0-9]*`).Find(s.envelope(goldenKey).Payload); string(got) != want {
				s.Errorf("%s is stored as\n%s, want\n%s", control, got, want)
			}
		})
	}
}

func TestTheFirstReleasesResponsesAreHits(t *testing.T) {
	const generation = "AAAAAAAAAAAAAAAAAAAAAAAAAA"
	bubble(t, httpcache.Options{}, func(s *site) {
		s.serveGolden(fresh)
		s.do(goldenURL, "Lang: en")
		envelope := s.envelope(goldenKey)
		envelope.ExpiresAt = envelope.FreshUntil
		for key, selector := range map[string]string{goldenKey: legacyEnglish, "tc:pages:#" + generation + ":" + legacyFrench: legacyFrench} {
			envelope.Payload = []byte(goldenPayload(legacyDropped, selector, generation))
			s.command("SET", key, "\xc1T\x01-"+string(envelope.Encode()))
		}

		other := s.neighbour(httpcache.Options{})
		other.serveGolden(fresh)
		for _, lang := range []string{"Lang: en", "Lang: fr"} {
			other.do(goldenURL, lang).want("page", hit).wantField("Content-Type", "text/plain").wantField("Age", "7")
		}
	})
}
