package field

import (
	"math/big"
	"net/http"
	"strings"
	"testing"
	"time"
)

var now = time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC)

// dateTests has dates in RFC 3339, or "" for a field that is invalid.
var dateTests = map[string]string{
	"Sun, 06 Nov 1994 08:49:37 GMT":    "1994-11-06T08:49:37Z",
	" sun, 06 NOV 1994 08:49:37 gmt\t": "1994-11-06T08:49:37Z",
	"Sunday, 06-Nov-94 08:49:37 GMT":   "1994-11-06T08:49:37Z",
	"Sun Nov  6 08:49:37 1994":         "1994-11-06T08:49:37Z",
	"Sun Nov 06 08:49:37 1994":         "1994-11-06T08:49:37Z",
	"Tuesday, 01-Jan-69 00:00:00 GMT":  "2069-01-01T00:00:00Z",
	"Friday, 31-Dec-76 00:00:00 GMT":   "1976-12-31T00:00:00Z",
	"Tuesday, 29-Feb-00 00:00:00 GMT":  "2000-02-29T00:00:00Z",

	"":                                "",
	"0":                               "",
	"Sun, 06 Nov 1994 08:49:37 UTC":   "",
	"Sunday, 06-Nov-94 08:49:37 PST":  "",
	"Sun, 06 Nov 1994 8:49:37 GMT":    "",
	"Sun, 06 Nov 1994 08:49:37.5 GMT": "",
	"Sun,  06 Nov 1994 08:49:37 GMT":  "",
	"Sun, 31 Nov 1994 08:49:37 GMT":   "",
	"ſun, 06 Nov 1994 08:49:37 GMT":   "",
	"Sun, 06 Nov 1994 08:49:37 GMT\nSun, 06 Nov 1994 08:49:37 GMT": "",
}

func TestDate(t *testing.T) {
	for text, want := range dateTests {
		got := ""
		if date, ok := Date(lines(text), now); ok {
			got = date.Format(time.RFC3339)
		}
		if got != want {
			t.Errorf("Date(%q) = %q, want %q", text, got, want)
		}
	}
}

func FuzzDate(f *testing.F) {
	for text := range dateTests {
		f.Add(text, uint32(951782400))
	}
	f.Fuzz(func(t *testing.T, text string, unix uint32) {
		if date, ok := Date([]string{text}, now); ok {
			theirs, err := http.ParseTime(strings.ToUpper(strings.Trim(text, " \t")))
			if anyCentury := "02 Jan 06 15:04:05"; err != nil || theirs.Format(anyCentury) != date.Format(anyCentury) {
				t.Errorf("Date(%q) = %v, but net/http gives %v, %v", text, date, theirs, err)
			}
		}
		want := time.Unix(int64(unix), 0).UTC()
		for _, layout := range []string{http.TimeFormat, rfc850, time.ANSIC} {
			for _, years := range []int{-49, 0, 49} {
				if got, ok := Date([]string{want.Format(layout)}, want.AddDate(years, 0, 0)); !ok || !got.Equal(want) {
					t.Errorf("Date(%q) = %v, %v when read %d years later", want.Format(layout), got, ok, years)
				}
			}
		}
	})
}

func TestAge(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "60": minute, `"60"`: minute, "60, 0": minute, "60\n0": minute, "99999999999": maxSeconds * time.Second,
		"": Invalid, "-1": Invalid, "1.5": Invalid, "x, 60": Invalid, "60;a": Invalid, `"60"x`: Invalid,
	} {
		if got, ok := Age(http.Header{"Age": lines(text)}); got != max(want, 0) || ok != (want != Invalid) {
			t.Errorf("Age(%q) = %v, %v, want %v", text, got, ok, want)
		}
	}
}

func FuzzSeconds(f *testing.F) {
	for _, text := range []string{"", "007", "+1", "1_0", "2147483649", "99999999999999999999", "99999999999999999999x"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		want := Invalid
		if n, ok := new(big.Int).SetString(text, 10); ok && strings.Trim(text, "0123456789") == "" {
			if want = maxSeconds * time.Second; n.Cmp(big.NewInt(maxSeconds)) < 0 {
				want = time.Duration(n.Int64()) * time.Second
			}
		}
		if got := seconds(text); got != want {
			t.Errorf("seconds(%q) = %v, want %v", text, got, want)
		}
		if age, ok := Age(http.Header{"Age": {text}}); age < 0 || !ok && age != 0 {
			t.Errorf("Age(%q) = %v, %v", text, age, ok)
		}
	})
}
