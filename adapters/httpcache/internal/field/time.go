package field

import (
	"errors"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	// Absent stands for a number of seconds that was not given. It is above any that can be.
	Absent = time.Duration(math.MaxInt64)
	// Invalid stands for one that is not a number. It is below any that is.
	Invalid = time.Duration(-1)

	// maxSeconds replaces any larger number (RFC 9111, section 1.2.2).
	maxSeconds = 1 << 31
)

// seconds parses a number of seconds, or returns Invalid.
func seconds(text string) time.Duration {
	n, err := strconv.ParseUint(text, 10, 64)
	// ParseUint stops at an overflow, before it has seen the whole text.
	if err != nil && (!errors.Is(err, strconv.ErrRange) || strings.Trim(text, "0123456789") != "") {
		return Invalid
	}
	return time.Duration(min(n, maxSeconds)) * time.Second
}

// Age returns the first member of the Age field. ok is false if there is none, or if it is
// invalid and so to be ignored (RFC 9111, section 5.1).
func Age(h http.Header) (age time.Duration, ok bool) {
	for member := range Members(h["Age"]) {
		text, ok := unquote(member)
		if age = seconds(text); !ok || age == Invalid {
			break
		}
		return age, true
	}
	return 0, false
}

// rfc850 is [time.RFC850], but allows only GMT.
const rfc850 = "Monday, 02-Jan-06 15:04:05 GMT"

// Date parses a field that holds one date, in any of HTTP's three forms and in any letter case
// (RFC 9110, section 5.6.7, and RFC 9111, section 4.2). now decides the century of a two-digit year.
//
// [http.ParseTime] would take any zone for GMT, and 1969 for "69".
func Date(lines []string, now time.Time) (date time.Time, ok bool) {
	if len(lines) != 1 {
		return time.Time{}, false
	}
	text := strings.Map(upperASCII, strings.Trim(lines[0], " \t"))
	for _, layout := range []string{http.TimeFormat, rfc850, time.ANSIC} {
		date, err := time.Parse(layout, text)
		if err != nil || !isSpelledAs(text, date, layout) {
			continue
		}
		if layout == rfc850 {
			return inCentury(date, now)
		}
		return date, true
	}
	return time.Time{}, false
}

// upperASCII leaves other letters alone, some of which have an ASCII letter as their upper case.
func upperASCII(c rune) rune {
	if 'a' <= c && c <= 'z' {
		return c - 'a' + 'A'
	}
	return c
}

// inCentury moves a date to the last century in which it is at most 50 years after now. ok is false
// if it is a 29 February that does not exist there.
func inCentury(date, now time.Time) (_ time.Time, ok bool) {
	years := now.Year()/100*100 + 100 - date.Year()/100*100
	for date.AddDate(years, 0, 0).After(now.AddDate(50, 0, 0)) {
		years -= 100
	}
	if moved := date.AddDate(years, 0, 0); moved.Day() == date.Day() {
		return moved, true
	}
	return time.Time{}, false
}

// isSpelledAs rules out what only [time.Parse] allows: extra spaces, an hour of one digit, and
// fractions of a second. It skips the weekday, which for a two-digit year depends on the century.
func isSpelledAs(text string, date time.Time, layout string) bool {
	_, got, _ := strings.Cut(text, " ")
	_, want, _ := strings.Cut(date.Format(layout), " ")
	return strings.EqualFold(got, want) || layout == time.ANSIC && strings.EqualFold(got, date.Format("Jan 02 15:04:05 2006"))
}
