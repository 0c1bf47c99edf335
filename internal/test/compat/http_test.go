package compat

import (
	"fmt"
	"strings"
	"testing"
)

const (
	hit        = "hit"
	stored     = "fwd=uri-miss; stored"
	newVariant = "fwd=vary-miss; stored"
)

func page(language, body, cacheStatus string) string {
	return fmt.Sprintf("200 %q %s (tiercache; %s)", language, body, cacheStatus)
}

func TestHTTPCache(t *testing.T) {
	for name, invalidation := range map[string]string{"purge": "purge 1", "tag": "invalidate page:1", "unsafe request": "http PUT 1 en"} {
		t.Run(name, func(t *testing.T) {
			eachWayRound(t, func(_ *testing.T, f fleet) {
				a, b := f.startBoth()
				f.commit("1", "old")
				a.want("http GET 1 en", page("en", "old", stored))
				a.want("http GET 1 de", page("de", "old", newVariant))
				b.want("http GET 1 en", page("en", "old", hit))
				b.want("http GET 1 de", page("de", "old", hit))

				f.commit("1", "new")
				b.ask(invalidation)
				a.await("http GET 1 en", page("en", "new", stored))
				a.want("http GET 1 de", page("de", "new", newVariant))
				b.want("http GET 1 de", page("de", "new", hit))
			})
		})
	}
}

// The first release keys a URL as it is spelled, and later ones by its normal form.
func TestAPurgeOfAnySpellingCrossesReleases(t *testing.T) {
	const get = "http GET %31?q=a%20b en"
	for _, invalidation := range []string{"purge %31?q=a%20b", "http PUT %31?q=a%20b en"} {
		t.Run(invalidation, func(t *testing.T) {
			eachWayRound(t, func(_ *testing.T, f fleet) {
				a, b := f.startBoth()
				f.commit("1", "old")
				a.ask("http GET 1?q=a+b en")
				a.ask(get)
				a.want(get, page("en", "old", hit))

				f.commit("1", "new")
				b.ask(invalidation)
				a.await(get, page("en", "new", hit))
				b.await(get, page("en", "new", hit))
			})
		})
	}
}

func TestNoReleaseServesAResponseThatMustBeRevalidated(t *testing.T) {
	const get = "http GET 1?control=no-cache en"
	eachWayRound(t, func(t *testing.T, f fleet) {
		a, b := f.startBoth()
		for i, p := range []peer{a, b, a, a, b, b} {
			row := fmt.Sprint("row", i)
			f.commit("1", row)
			if got := p.ask(get); !strings.Contains(got, row) {
				t.Errorf("got %s, want %s", got, row)
			}
		}
	})
}
