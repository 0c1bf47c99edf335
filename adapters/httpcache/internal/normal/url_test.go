package normal

import (
	"fmt"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"
)

var urlTests = []struct{ text, target, key string }{
	{"/", "/", "/"},
	{"/%61%7e%28", "/a~(", "/a~("},
	{"/café", "/caf%C3%A9", "/caf%C3%A9"},
	{"/caf%c3%a9", "/caf%C3%A9", "/caf%C3%A9"},
	{"/a%40b@", "/a%40b@", "/a@b@"},
	{"/a%2fb/c", "/a%2Fb/c", "/a%2Fb/c"},
	{"/a%3fb", "/a%3Fb", "/a%3Fb"},
	{"/%2561", "/%2561", "/%2561"},
	{"/%%36%31", "/%%36%31", "/%2561"},
	{"/a%6", "/a%6", "/a%256"},
	{"/a/./b/../c", "/a/./b/../c", "/a/c"},
	{"/a/%2e%2E/%20/.", "/a/../%20/.", "/%20/"},
	{"/a//.b", "/a//.b", "/a//.b"},
	{"//a/.b", "//a/.b", "//a/.b"},
	{"/..//a", "/..//a", "//a"},
	{"/a?", "/a?", "/a"},
	{"/a+b?q=a%20b+c%2b", "/a+b?q=a%20b+c%2B", "/a+b?q=a+b+c%2B"},
	{"/?b=1&a=%26%3d", "/?b=1&a=%26%3D", "/?b=1&a=%26%3D"},
	{"/?to=/../a?b", "/?to=/../a?b", "/?to=%2F..%2Fa%3Fb"},
	{"/?a;b", "/?a;b", "/?a%3Bb"},
}

func TestURL(t *testing.T) {
	for _, test := range urlTests {
		if got := Target(test.text); got != test.target {
			t.Errorf("Target(%q) = %q, want %q", test.text, got, test.target)
		}
		if got := Key(test.text); got != test.key {
			t.Errorf("Key(%q) = %q, want %q", test.text, got, test.key)
		}
	}
}

// A meaning is what a handler reads in a path and query.
type meaning struct {
	segments []string
	query    url.Values
}

// meaningOf returns false if net/url cannot parse the target.
func meaningOf(target string) (m meaning, ok bool) {
	path, query, _ := strings.Cut(target, "?")
	for segment := range strings.SplitSeq(path, "/") {
		decoded, err := url.PathUnescape(segment)
		if err != nil {
			return meaning{}, false
		}
		m.segments = append(m.segments, decoded)
	}
	var err error
	m.query, err = url.ParseQuery(query)
	return m, err == nil
}

// withoutDots removes one dot segment at a time. The first segment is the empty one before the root.
func withoutDots(segments []string) []string {
	i := slices.IndexFunc(segments, func(segment string) bool { return segment == "." || segment == ".." })
	if i < 0 {
		return segments
	}
	before, after := segments[:i], segments[i+1:]
	if segments[i] == ".." && i > 1 {
		before = segments[:i-1]
	}
	if len(after) == 0 {
		after = []string{""}
	}
	return withoutDots(slices.Concat(before, after))
}

// FuzzURL checks that each normal form means what its URL does. So URLs that differ in meaning
// never have the same one.
func FuzzURL(f *testing.F) {
	for _, test := range urlTests {
		f.Add(test.text[1:])
	}
	f.Fuzz(func(t *testing.T, text string) {
		text = "/" + text
		target, key := Target(text), Key(text)
		if Target(target) != target || Key(key) != key {
			t.Errorf("the forms %q and %q of %q change again, to %q and %q", target, key, text, Target(target), Key(key))
		}
		if Key(target) != key {
			t.Errorf("%q and %q share a target, but have the keys %q and %q", text, target, key, Key(target))
		}
		want, ok := meaningOf(text)
		if got, gotOK := meaningOf(target); ok != gotOK || !reflect.DeepEqual(got, want) {
			t.Errorf("%q means %q, but its target %q means %q", text, want, target, got)
		}
		if !ok {
			return
		}
		if got, _ := meaningOf(key); !slices.Equal(got.segments, withoutDots(want.segments)) || !reflect.DeepEqual(got.query, want.query) {
			t.Errorf("%q means %q, but its key %q means %q", text, want, key, got)
		}

		// A purge must reach the spelling in which all is escaped that can be.
		var spelled []string
		for _, segment := range want.segments {
			spelled = append(spelled, strings.ReplaceAll(fmt.Sprintf("% #x", segment), " ", ""))
		}
		path, _, _ := strings.Cut(key, "?")
		if escaped := strings.ReplaceAll(strings.Join(spelled, "/"), "0x", "%"); Key(escaped) != path {
			t.Errorf("Key(%q) = %q, want %q", escaped, Key(escaped), path)
		}
	})
}

var hostTests = []struct {
	host string
	tls  bool
	want string
}{
	{"Example.COM:80", false, "example.com"},
	{"example.com:443", true, "example.com"},
	{"example.com:443", false, "example.com:443"},
	{"example.com:80", true, "example.com:80"},
	{"example.com:8080", false, "example.com:8080"},
	{"[::A]:80", false, "[::a]"},
	{"[::80]", false, "[::80]"},
	{"example.com:8080:80", false, "example.com:8080:80"},
}

func TestHost(t *testing.T) {
	for _, test := range hostTests {
		if got := Host(test.host, test.tls); got != test.want {
			t.Errorf("Host(%q, %v) = %q, want %q", test.host, test.tls, got, test.want)
		}
	}
}

func FuzzHost(f *testing.F) {
	for _, test := range hostTests {
		f.Add(test.host, test.tls)
	}
	f.Fuzz(func(t *testing.T, text string, tls bool) {
		if host := Host(text, tls); Host(host, tls) != host || !strings.HasPrefix(strings.ToLower(text), host) {
			t.Errorf("Host(%q) = %q, and of that %q", text, host, Host(host, tls))
		}
	})
}
