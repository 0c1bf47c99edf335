package normal

import (
	"slices"
	"strings"

	"github.com/tiercache/tiercache/adapters/httpcache/internal/field"
)

// Field returns the lines of a request's field in normal form, for comparing with another
// request's (RFC 9111, section 4.1). name must be canonical.
//
// It changes only the four Accept fields, whose syntax is known, and only if they are well formed.
// It sorts codings and charsets. It leaves languages and media types in their order, since handlers
// often take the first.
func Field(name string, lines []string) []string {
	sorted := name == "Accept-Encoding" || name == "Accept-Charset"
	if len(lines) == 0 || !sorted && name != "Accept-Language" && name != "Accept" {
		return lines
	}
	members := make([]string, 0, 8)
	for member := range field.Members(lines) {
		normal, ok := preference(member)
		if !ok {
			return lines
		}
		members = append(members, normal)
	}
	if sorted {
		slices.Sort(members)
	}
	return []string{strings.Join(members, ",")}
}

// preference returns the normal form of a member such as "Text/HTML; level=1; Q=0.50".
func preference(member string) (normal string, ok bool) {
	value, parameters, more := strings.Cut(member, ";")
	normal = strings.TrimRight(value, " \t")
	if kind, subtype, isMediaType := strings.Cut(normal, "/"); !field.IsToken(kind) || isMediaType && !field.IsToken(subtype) {
		return "", false
	}
	normal = strings.ToLower(normal)
	for more {
		var parameter string
		parameter, parameters, more = strings.Cut(parameters, ";")
		name, argument, _ := strings.Cut(strings.Trim(parameter, " \t"), "=")
		if !field.IsToken(name) || !field.IsToken(argument) {
			return "", false
		}
		if name = strings.ToLower(name); name == "q" {
			if more { // parameters after the weight are not the media type's, so it could not be dropped
				return "", false
			}
			argument = trimWeight(argument)
		}
		if name != "q" || argument != "1" {
			normal += ";" + name + "=" + argument
		}
	}
	return normal, true
}

// trimWeight drops the zeros at the end of a weight, as in "0.50" and "1.0".
func trimWeight(weight string) string {
	whole, fraction, _ := strings.Cut(weight, ".")
	if whole != "0" && whole != "1" || strings.Trim(fraction, "0123456789") != "" {
		return weight
	}
	if fraction = strings.TrimRight(fraction, "0"); fraction == "" {
		return whole
	}
	return whole + "." + fraction
}
