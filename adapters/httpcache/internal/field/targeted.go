package field

import (
	"strconv"
	"strings"
	"time"

	"github.com/dunglas/httpsfv"
)

// withTargeted returns the directives that hold for a response which has CDN-Cache-Control as well
// as those of Cache-Control, which are general (RFC 9213, section 2.2).
//
// The RFC has a valid field replace Cache-Control, and an invalid one ignored. Both are followed
// only so far as they share nothing that was meant to be private.
func withTargeted(general Response, lines []string) Response {
	targeted, ok := parseTargeted(lines)
	if !ok {
		return restrict(general, lines)
	}
	targeted.Targeted, targeted.Malformed = true, general.Malformed
	targeted.Private = targeted.Private || general.Private
	targeted.Withheld = append(targeted.Withheld, general.Withheld...)
	return targeted
}

// parseTargeted reads a structured dictionary (RFC 9213, section 2.1).
func parseTargeted(lines []string) (_ Response, ok bool) {
	dictionary, err := httpsfv.UnmarshalDictionary(lines)
	if err != nil || len(dictionary.Names()) == 0 {
		return Response{}, false
	}
	var directives []directive
	for _, name := range dictionary.Names() {
		member, _ := dictionary.Get(name)
		item, _ := member.(httpsfv.Item)
		d := directive{name: name, hasArgument: item.Value != true}
		switch value := item.Value.(type) {
		case int64:
			d.argument = strconv.FormatInt(value, 10)
		case string:
			if name == "private" || name == "no-cache" {
				d.argument = value
			}
		}
		directives = append(directives, d)
	}
	r := responseOf(directives)
	return r, r.MaxAge != Invalid && r.SMaxAge != Invalid
}

// restrict keeps general from allowing what an invalid CDN-Cache-Control seems to forbid.
func restrict(general Response, lines []string) Response {
	text := strings.ToLower(strings.Join(lines, ","))
	for _, word := range []string{"private", "no-store", "no-cache"} {
		general.Malformed = general.Malformed || strings.Contains(text, word)
	}
	meant := parseCacheControl(lines)
	general.MustRevalidate = general.MustRevalidate || meant.MustRevalidate
	if limit := min(meant.MaxAge, meant.SMaxAge); limit != Invalid {
		for _, stated := range []*time.Duration{&general.MaxAge, &general.SMaxAge} {
			if *stated != Absent {
				*stated = min(*stated, limit)
			}
		}
	}
	return general
}
