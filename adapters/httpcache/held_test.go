package httpcache_test

import (
	"bufio"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tiercache/tiercache/adapters/httpcache"
)

// unwrapOnly is outer middleware's writer, which leaves the rest to
// [http.ResponseController].
type unwrapOnly struct{ http.ResponseWriter }

func (w unwrapOnly) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// listen serves the site on loopback, and returns a way to call it.
func (s *site) listen() func(method string, fields ...string) *http.Response {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.handler.ServeHTTP(unwrapOnly{w}, r)
	}))
	s.Cleanup(server.Close)
	server.Client().Transport.(*http.Transport).ResponseHeaderTimeout = 20 * time.Second
	return func(method string, fields ...string) *http.Response {
		r, err := http.NewRequestWithContext(s.Context(), method, server.URL, nil)
		must(s.T, err)
		addFields(r.Header, fields...)
		res, err := server.Client().Do(r)
		must(s.T, err)
		return res
	}
}

func TestAStreamArrivesAsItIsWritten(t *testing.T) {
	s := newSite(t, httpcache.Options{})
	s.serve(func(w http.ResponseWriter, r *http.Request) {
		respond(w, "first\n", fresh)
		if err := http.NewResponseController(w).Flush(); err != nil {
			t.Error(err)
		}
		<-r.Context().Done()
	})
	call := s.listen()
	for _, method := range []string{"GET", "GET", "POST"} {
		res := call(method)
		defer func() { _ = res.Body.Close() }()
		if line, err := bufio.NewReader(res.Body).ReadString('\n'); line != "first\n" {
			t.Errorf("%s read %q, %v", method, line, err)
		}
	}
	s.wantRuns(3)
}

func TestAnUpgrade(t *testing.T) {
	s := newSite(t, httpcache.Options{})
	s.serve(func(w http.ResponseWriter, _ *http.Request) {
		conn, rw, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer func() { _ = conn.Close() }()
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
		_, _ = io.Copy(conn, rw)
	})
	call := s.listen()
	// The cache hears of the last two only when the handler takes the connection.
	for _, fields := range [][]string{{"Connection: Upgrade", "Upgrade: echo"}, nil, nil} {
		res := call("GET", fields...)
		defer func() { _ = res.Body.Close() }()
		_, err := io.WriteString(res.Body.(io.Writer), "ping\n")
		must(t, err)
		if line, err := bufio.NewReader(res.Body).ReadString('\n'); line != "ping\n" {
			t.Errorf("the echo is %q, %v", line, err)
		}
	}
}

func TestTrailersAndEarlyHintsPassThrough(t *testing.T) {
	for _, trailer := range []string{"Sum", http.TrailerPrefix + "Sum"} {
		s := newSite(t, httpcache.Options{})
		s.serve(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusEarlyHints)
			if trailer == "Sum" {
				w.Header().Set("Trailer", trailer)
			}
			respond(w, "page", fresh)
			w.Header().Set(trailer, "7")
		})
		call := s.listen()
		for _, method := range []string{"GET", "GET", "POST"} {
			res := call(method)
			body, _ := io.ReadAll(res.Body)
			_ = res.Body.Close()
			if string(body) != "page" || res.Trailer.Get("Sum") != "7" || res.Header.Get("Sum") != "" {
				t.Errorf("%s with %s got %q, the header %v and the trailer %v", method, trailer, body, res.Header, res.Trailer)
			}
		}
	}
}

func TestAResponseThatPassesThroughFreesItsWaiters(t *testing.T) {
	for name, begin := range map[string]func(http.ResponseWriter){
		"large":    func(w http.ResponseWriter) { respond(w, "12345"); respond(w, "6789") },
		"declared": func(w http.ResponseWriter) { respond(w, "", "Content-Length: 9") },
		"private":  func(w http.ResponseWriter) { respond(w, "", "Cache-Control: private") },
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, httpcache.Options{MaxBodyBytes: 8}, func(s *site) {
				gate, end := make(chan struct{}), make(chan struct{})
				defer close(end)
				s.serve(func(w http.ResponseWriter, _ *http.Request) {
					<-gate
					addFields(w.Header(), fresh)
					begin(w)
					<-end
				})
				s.crowd(3)
				close(gate)
				synctest.Wait()
				s.wantRuns(3)
			})
		})
	}
}

func TestALargeFileIsNotReadForA304(t *testing.T) {
	bubble(t, httpcache.Options{MaxBodyBytes: 8}, func(s *site) {
		file := strings.NewReader(strings.Repeat("x", 100))
		s.serve(func(w http.ResponseWriter, r *http.Request) {
			addFields(w.Header(), fresh, `ETag: "a"`, "Content-Type: text/plain")
			http.ServeContent(w, r, "", time.Time{}, file)
		})
		s.do("GET /", `If-None-Match: "a"`).want("", missed).wantCode(http.StatusNotModified)
		if read := 100 - file.Len(); read > 9 {
			s.Errorf("%d bytes were read for nobody", read)
		}
	})
}

func TestMaxBodyBytes(t *testing.T) {
	for _, limit := range []int{100_000, 7 << 20} {
		bubble(t, httpcache.Options{MaxBodyBytes: limit}, func(s *site) {
			body := strings.Repeat("0123456789", limit/10+1)[:limit]
			s.serve(func(w http.ResponseWriter, r *http.Request) {
				addFields(w.Header(), fresh)
				_, _ = w.(io.ReaderFrom).ReadFrom(io.MultiReader(strings.NewReader(body), strings.NewReader(r.URL.RawQuery)))
			})
			s.do("GET /").want(body, stored)
			s.do("GET /").want(body, hit)
			s.do("GET /?x").want(body+"x", missed)
			s.do("GET /?x").want(body+"x", bypassed)
		})
	}
}
