package normal

import (
	"mime"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// In fieldTests, "\n" separates lines.
var fieldTests = []struct{ name, text, want string }{
	{"Accept-Encoding", "GZIP , br\ndeflate", "br,deflate,gzip"},
	{"Accept-Encoding", "gzip; Q=1.000, br;q=0.50, *;q=0.", "*;q=0,br;q=0.5,gzip"},
	{"Accept-Encoding", "", ""},
	{"Accept-Charset", "utf-8, ISO-8859-1", "iso-8859-1,utf-8"},
	{"Accept-Language", "fr, EN-gb;q=0.80", "fr,en-gb;q=0.8"},
	{"Accept", "Text/HTML; Level=A, */*;q=0.10", "text/html;level=A,*/*;q=0.1"},
	{"Accept", "a/b;q=10, c/d;v=1.0", "a/b;q=10,c/d;v=1.0"},

	// What is not understood stays as it is.
	{"User-Agent", "B, a", "B, a"},
	{"Accept-Encoding", "gzip br, A", "gzip br, A"},
	{"Accept-Encoding", "gzip;q=0.5.0", "gzip;q=0.5.0"},
	{"Accept-Encoding", "gzip;q=1;q=0", "gzip;q=1;q=0"},
	{"Accept", `A/b;c="D, e"`, `A/b;c="D, e"`},
	{"Accept", "a/b;q=1;level=1", "a/b;q=1;level=1"},
	{"Accept", "A/b/c\nd/e", "A/b/c\nd/e"},
}

func TestField(t *testing.T) {
	for _, test := range fieldTests {
		if got := Field(test.name, strings.Split(test.text, "\n")); !slices.Equal(got, strings.Split(test.want, "\n")) {
			t.Errorf("Field(%q, %q) = %q, want %q", test.name, test.text, got, test.want)
		}
	}
	if got := Field("Accept-Encoding", nil); got != nil {
		t.Errorf("a missing field gives %q, which an empty one could match", got)
	}
}

// preferences reads a field as a handler might. ok is false if package mime cannot.
func preferences(lines []string) (all []map[string]string, ok bool) {
	for member := range strings.SplitSeq(strings.Join(lines, ","), ",") {
		if strings.Trim(member, " \t") == "" {
			continue
		}
		value, parameters, err := mime.ParseMediaType(member)
		if err != nil {
			return nil, false
		}
		if parameters["q"] == "" {
			parameters["q"] = "1"
		}
		if weight, err := strconv.ParseFloat(parameters["q"], 64); err == nil {
			parameters["q"] = strconv.FormatFloat(weight, 'g', -1, 64)
		}
		parameters[""] = value
		all = append(all, parameters)
	}
	return all, true
}

func FuzzField(f *testing.F) {
	for _, test := range fieldTests {
		f.Add(test.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		lines := strings.Split(text, "\n")
		for _, name := range []string{"Accept", "Accept-Encoding"} {
			if form := Field(name, lines); !slices.Equal(Field(name, form), form) {
				t.Errorf("the form %q of %s: %q changes again, to %q", form, name, text, Field(name, form))
			}
		}
		if strings.Join(lines, "\n") != text {
			t.Errorf("the request's field has been changed to %q", lines)
		}
		inOrder, sorted := Field("Accept", lines), Field("Accept-Encoding", lines)
		members := func(form []string) []string { return slices.Sorted(strings.SplitSeq(strings.Join(form, ","), ",")) }
		if !slices.Equal(members(inOrder), members(sorted)) {
			t.Errorf("%q and %q differ in more than order", inOrder, sorted)
		}
		if want, ok := preferences(lines); ok {
			if got, _ := preferences(inOrder); !reflect.DeepEqual(got, want) {
				t.Errorf("%q means %q, but its form %q means %q", text, want, inOrder, got)
			}
		}
	})
}
