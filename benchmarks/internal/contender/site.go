package contender

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
)

// pageBytes is the size of every page's body.
const pageBytes = 4096

// A site is a handler with a page for each shop, by path. The pages are rendered
// beforehand, so it does the least that a handler can, and no cache in front of it
// gains by saving work.
type site map[string]page

type page struct {
	etag string
	body []byte
}

func newSite(shops int) site {
	s := make(site, shops)
	for id := range shops {
		s[pagePath(id)] = page{etag: fmt.Sprintf(`"%016x"`, id), body: renderPage(id)}
	}
	return s
}

func pagePath(id int) string { return "/shops/" + strconv.Itoa(id) + "/menu" }

// pageStart returns the first bytes of a page, which tell it from every other.
func pageStart(id int) string {
	return `<!doctype html><html lang="en"><title>Shop ` + strconv.Itoa(id) + "</title>"
}

func renderPage(id int) []byte {
	const (
		item = `<p class="item"><a href="/items/sourdough">Sourdough loaf</a> <b>3.50</b></p>` + "\n"
		end  = "</html>\n"
	)
	start := pageStart(id)
	room := pageBytes - len(start) - len(end)
	return []byte(start + strings.Repeat(item, room/len(item)) + strings.Repeat(" ", room%len(item)) + end)
}

// contentLength is set by the handler, since net/http would send a page of this
// size in chunks.
var contentLength = strconv.Itoa(pageBytes)

func (s site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p, ok := s[r.URL.Path]
	if !ok {
		http.NotFound(w, r)
		return
	}
	h := w.Header()
	h.Set("Cache-Control", "public, max-age=60, s-maxage=3600")
	h.Set("Content-Length", contentLength)
	h.Set("Content-Type", "text/html; charset=utf-8")
	h.Set("Etag", p.etag)
	h.Set("Vary", "Accept-Encoding")
	_, _ = w.Write(p.body) // The client reports a short body.
}

// counting returns a handler that counts each request as a load, and passes it to next.
func (o *Origin) counting(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		o.loads.Add(1)
		next.ServeHTTP(w, r)
	})
}
