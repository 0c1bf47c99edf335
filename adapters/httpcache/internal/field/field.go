// Package field parses the HTTP header fields that a cache acts on. It only says what a field
// means. What the cache then does is up to package httpcache.
package field

import (
	"iter"
	"net/http"
	"strings"
)

// Members yields the members of a comma-separated field, across all its lines. A comma inside
// quotes is not a separator.
func Members(lines []string) iter.Seq[string] { return members(lines, true) }

// EntityTags is Members for a list of entity tags, in which a backslash escapes nothing.
func EntityTags(lines []string) iter.Seq[string] { return members(lines, false) }

func members(lines []string, escapes bool) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, line := range lines {
			for line != "" {
				var member string
				member, line = cutMember(line, escapes)
				if member = strings.Trim(member, " \t"); member != "" && !yield(member) {
					return
				}
			}
		}
	}
}

func cutMember(line string, escapes bool) (member, rest string) {
	quoted := false
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case c == '"':
			quoted = !quoted
		case c == '\\' && quoted && escapes:
			i++
		case c == ',' && !quoted:
			return line[:i], line[i+1:]
		}
	}
	return line, ""
}

// IsToken reports whether a text is a token, as a field's name is (RFC 9110, section 5.6.2).
func IsToken(text string) bool {
	for i := range len(text) {
		if !inToken[text[i]] {
			return false
		}
	}
	return text != ""
}

var inToken = func() (table [256]bool) {
	for c := '!'; c <= '~'; c++ {
		table[c] = !strings.ContainsRune(`"(),/:;<=>?@[\]{}`, c)
	}
	return table
}()

// Names returns the members of a list of field names, in canonical form. ok is false if one of
// them is not a name.
func Names(lines []string) (names []string, ok bool) {
	for name := range Members(lines) {
		if !IsToken(name) {
			return nil, false
		}
		names = append(names, http.CanonicalHeaderKey(name))
	}
	return names, true
}

// unquote returns the text of a token or a quoted string (RFC 9110, section 5.6.4).
func unquote(argument string) (text string, ok bool) {
	if !strings.HasPrefix(argument, `"`) {
		return argument, IsToken(argument)
	}
	var b strings.Builder
	for i := 1; i < len(argument); i++ {
		switch {
		case argument[i] == '"':
			return b.String(), i == len(argument)-1
		case argument[i] == '\\' && i+1 < len(argument):
			i++
		}
		b.WriteByte(argument[i])
	}
	return "", false
}
