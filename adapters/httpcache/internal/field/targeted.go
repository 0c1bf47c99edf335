package field

import (
	"slices"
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
//
// A dictionary keeps only the last of repeated names, so that private="X" would hide an earlier
// private. Each member is therefore read by itself, and the strictest counts as in Cache-Control.
func parseTargeted(lines []string) (_ Response, ok bool) {
	if _, err := httpsfv.UnmarshalDictionary(lines); err != nil {
		return Response{}, false
	}
	var directives []directive
	for member := range Members(lines) {
		d, ok := parseStructured(member)
		if !ok {
			return Response{}, false
		}
		directives = append(directives, d)
	}
	r := responseOf(directives)
	return r, len(directives) > 0 && r.MaxAge != Invalid && r.SMaxAge != Invalid
}

// parseStructured reads one member of a dictionary. It keeps an argument only if that has the right type.
func parseStructured(member string) (d directive, ok bool) {
	dictionary, err := httpsfv.UnmarshalDictionary([]string{member})
	if err != nil || len(dictionary.Names()) != 1 {
		return directive{}, false
	}
	name := dictionary.Names()[0]
	parsed, _ := dictionary.Get(name)
	item, _ := parsed.(httpsfv.Item)
	d = directive{name: name, hasArgument: item.Value != true}
	switch value := item.Value.(type) {
	case int64:
		d.argument = strconv.FormatInt(value, 10)
	case string:
		if name == "private" || name == "no-cache" {
			d.argument = value
		}
	}
	return d, true
}

// restrict keeps general from allowing what an invalid CDN-Cache-Control seems to forbid.
func restrict(general Response, lines []string) Response {
	text := strings.ToLower(strings.Join(lines, ","))
	mentions := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(text, word) })
	}
	general.Malformed = general.Malformed || mentions("private", "no-store", "no-cache")
	general.MustRevalidate = general.MustRevalidate || mentions("must-revalidate", "proxy-revalidate", "s-maxage")

	limit := shortestLifetime(lines)
	// A limit cannot be applied here to a lifetime that comes from Expires or a heuristic.
	if limit != Absent && general.MaxAge == Absent && general.SMaxAge == Absent {
		general.Malformed = true
	}
	for _, stated := range []*time.Duration{&general.MaxAge, &general.SMaxAge} {
		if *stated != Absent {
			*stated = min(*stated, limit)
		}
	}
	return general
}

// shortestLifetime returns the least max-age or s-maxage that can be read in either syntax, or Absent.
func shortestLifetime(lines []string) time.Duration {
	limit := Absent
	for member := range Members(lines) {
		d, ok := parseDirective(member)
		if !ok {
			d, ok = parseStructured(member)
		}
		if ok && (d.name == "max-age" || d.name == "s-maxage") && seconds(d.argument) != Invalid {
			d.lower(&limit)
		}
	}
	return limit
}
