package field

import (
	"net/http"
	"slices"
	"strings"
	"testing"
)

// lines splits a field into its lines. An empty text stands for a field that is not there.
func lines(text string) []string {
	if text == "" {
		return nil
	}
	return strings.Split(text, "\n")
}

func TestMembers(t *testing.T) {
	for text, want := range map[string][]string{
		"":             nil,
		" ,\t,":        nil,
		"a, b\n\tc ,":  {"a", "b", "c"},
		`a="b,c", d`:   {`a="b,c"`, "d"},
		`a="b\",c", d`: {`a="b\",c"`, "d"},
		`a\,b`:         {`a\`, "b"},
		"a=\"b,c\nd":   {`a="b,c`, "d"},
		`"\`:           {`"\`},
	} {
		if got := slices.Collect(Members(lines(text))); !slices.Equal(got, want) {
			t.Errorf("Members(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestNames(t *testing.T) {
	for _, test := range []struct {
		text string
		want []string
		ok   bool
	}{
		{"", nil, true},
		{"accept, X-USER\n*", []string{"Accept", "X-User", "*"}, true},
		{"Accept Origin", nil, false},
		{`Accept, "Origin"`, nil, false},
		{"Accept;q=1", nil, false},
		{"Café", nil, false},
	} {
		if got, ok := Names(lines(test.text)); !slices.Equal(got, test.want) || ok != test.ok {
			t.Errorf("Names(%q) = %q, %v, want %q, %v", test.text, got, ok, test.want, test.ok)
		}
	}
}

func FuzzMembers(f *testing.F) {
	for _, text := range []string{"a, b", `a="b\",c", d`, `"\`, ", ,", "x-user"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		members := slices.Collect(Members([]string{text}))
		if again := slices.Collect(Members([]string{strings.Join(members, ", ")})); !slices.Equal(again, members) {
			t.Errorf("the members %q are %q when read again", members, again)
		}
		bare := strings.NewReplacer(",", "", " ", "", "\t", "").Replace
		if bare(strings.Join(members, "")) != bare(text) {
			t.Errorf("the members %q lack more than separators", members)
		}
		quoted := `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text) + `"`
		if got, ok := unquote(quoted); !ok || got != text || len(slices.Collect(Members([]string{quoted}))) != 1 {
			t.Errorf("%q is not one member that unquotes to %q", quoted, text)
		}
		// A method is a token too.
		if _, err := http.NewRequest(text, "/", nil); IsToken(text) != (text != "" && err == nil) {
			t.Errorf("IsToken(%q) = %v, but net/http says %v", text, IsToken(text), err)
		}
	})
}
