package httpcache

import "testing"

// FuzzDecodeExtension checks that whatever is read from Redis is either refused or can be stored again.
func FuzzDecodeExtension(f *testing.F) {
	full := extension{
		selector: selector{1}, asker: selector{2}, matching: asSpelled, mustRevalidate: true, neverFresh: true, foreground: true,
		staleWhileRevalidate: 1e9, staleIfError: 6e10, builtBefore: 1,
	}
	for _, text := range []string{"", full.encodeExtension(), "later=1", "selector=0g", "asker=01", "built-before=-1.5h", "a;b", "%"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var first, again, extended extension
		if first.decodeExtension(text) != nil {
			return
		}
		if first.matching == 0 {
			t.Errorf("%q reads as a response of the first release", text)
		}
		if err := again.decodeExtension(first.encodeExtension()); err != nil || again != first {
			t.Errorf("%q reads as %+v, but once stored again as %+v, %v", text, first, again, err)
		}
		if err := extended.decodeExtension("unknown=1&" + text); err != nil || extended != first {
			t.Errorf("an unknown name turns %+v into %+v, %v", first, extended, err)
		}
	})
}
