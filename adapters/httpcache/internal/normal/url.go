// Package normal gives one spelling to URLs, and to request fields, that mean the same.
//
// A URL has two normal forms, because the two ways to be wrong cost differently. A purge that
// reaches too far costs a miss, so [Key] merges all that a handler is likely to take for the same.
// A response that is shared too widely is a wrong page, so [Target] merges only what is the same.
package normal

import (
	"net/url"
	"strconv"
	"strings"
)

// A rule says how a byte is spelled.
type rule uint8

const (
	escaped rule = iota
	plain
	asGiven // its two spellings mean different things
)

type rules [256]rule

// newRules returns rules by which letters, digits and the bytes in plainBytes are never escaped,
// those in asGivenBytes are left alone, and all others are escaped.
func newRules(plainBytes, asGivenBytes string) *rules {
	var r rules
	for _, c := range []byte("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789" + plainBytes) {
		r[c] = plain
	}
	for _, c := range []byte(asGivenBytes) {
		r[c] = asGiven
	}
	return &r
}

var (
	// The last five are reserved by RFC 3986 but not by RFC 2396, so encoders disagree about them.
	targetRules = newRules("-._~"+"!'()*", ":/?#[]@$&+,;=%")
	// A key is spelled as browsers spell a path, and as forms spell a query, so that most need no change.
	keyPathRules  = newRules("-._~!$&'()*+,;=:@[]", "/")
	keyQueryRules = newRules("-._~", "+")
)

// appendTo appends text to b, spelled by the rules. Escapes get upper-case digits.
func (r *rules) appendTo(b []byte, text string) []byte {
	const digits = "0123456789ABCDEF"
	for i := 0; i < len(text); i++ {
		c, wasEscaped := text[i], false
		if c == '%' && i+2 < len(text) {
			if n, err := strconv.ParseUint(text[i+1:i+3], 16, 8); err == nil {
				c, wasEscaped, i = byte(n), true, i+2
			}
		}
		if r[c] == plain || r[c] == asGiven && !wasEscaped {
			b = append(b, c)
		} else {
			b = append(b, '%', digits[c>>4], digits[c&15])
		}
	}
	return b
}

// Target returns a path and query with their escapes in normal form (RFC 3986, section 6.2.2).
// Targets with one normal form may share a response.
func Target(target string) string {
	// Decoding after a stray "%" could make a new escape.
	if _, err := url.PathUnescape(target); err != nil {
		return target
	}
	return same(target, targetRules.appendTo(make([]byte, 0, 256), target))
}

// Key returns the form of a path and query by which they are stored and purged. Unlike [Target], it
// takes most reserved characters for the same as their escapes, and "+" in a query for a space.
// It also removes dot segments and an empty query.
func Key(target string) string {
	path, query, _ := strings.Cut(target, "?")
	b := keyPathRules.appendTo(make([]byte, 0, 256), path)
	if path := same(path, b); strings.Contains(path, "/.") {
		b = append(b[:0], removeDotSegments(path)...)
	}
	if query != "" {
		b = appendKeyQuery(b, query)
	}
	return same(target, b)
}

// removeDotSegments follows RFC 3986, section 5.2.4. [url.URL.ResolveReference] would turn "/..//a"
// into "/a", and not "//a".
func removeDotSegments(path string) string {
	var kept []string
	segments := strings.Split(strings.TrimPrefix(path, "/"), "/")
	for i, segment := range segments {
		if segment == ".." {
			kept = kept[:max(len(kept)-1, 0)]
		}
		if segment != "." && segment != ".." {
			kept = append(kept, segment)
		} else if i == len(segments)-1 {
			kept = append(kept, "")
		}
	}
	return "/" + strings.Join(kept, "/")
}

// appendKeyQuery escapes any "=" but the first of a parameter, such as base64's padding.
func appendKeyQuery(b []byte, query string) []byte {
	separator := byte('?')
	for parameter := range strings.SplitSeq(spaces.Replace(query), "&") {
		name, value, hasValue := strings.Cut(parameter, "=")
		if b = keyQueryRules.appendTo(append(b, separator), name); hasValue {
			b = keyQueryRules.appendTo(append(b, '='), value)
		}
		separator = '&'
	}
	return b
}

var spaces = strings.NewReplacer("%20", "+", " ", "+")

// same returns b as a string, with no allocation if that is text.
func same(text string, b []byte) string {
	if string(b) == text {
		return text
	}
	return string(b)
}

// Host returns a host in lower case, without its scheme's default port.
func Host(host string, tls bool) string {
	defaultPort := ":80"
	if tls {
		defaultPort = ":443"
	}
	host = strings.ToLower(host)
	name := strings.TrimSuffix(host, defaultPort)
	if strings.Contains(name, ":") && !strings.HasSuffix(name, "]") { // what is left would read as another port
		return host
	}
	return name
}
