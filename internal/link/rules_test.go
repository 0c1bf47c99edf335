package link_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/tiercache/tiercache/internal/link"
)

func TestEachReplacedPrimaryIsRefusedForItsOwnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var rules link.Rules
		want := func(a, b bool) {
			t.Helper()
			if gotA, gotB := rules.IsReplaced("a"), rules.IsReplaced("b"); gotA != a || gotB != b {
				t.Errorf("IsReplaced is %v for a and %v for b, want %v and %v", gotA, gotB, a, b)
			}
		}
		rules.NoteReplaced("a")
		want(true, false)
		time.Sleep(link.ReplacedFor / 2)
		rules.NoteReplaced("b")
		want(true, true)
		time.Sleep(link.ReplacedFor / 2)
		want(false, true)
		time.Sleep(link.ReplacedFor / 2)
		want(false, false)
	})
}
