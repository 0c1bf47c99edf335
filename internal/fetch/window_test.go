package fetch_test

import (
	"context"
	"testing"
	"time"

	"github.com/tiercache/tiercache/internal/errs"
	"github.com/tiercache/tiercache/internal/fetch"
)

const window = 5 * time.Millisecond

func (w *world) nodeWithWindow() *node {
	n := w.node()
	n.loader.Window = window
	return n
}

func TestMissesWithinAWindowShareALoad(t *testing.T) {
	inBubble(t, func(w *world) {
		n := w.nodeWithWindow()
		first := n.get("a")
		time.Sleep(window / 5)
		second := n.get("b")
		first.want(window+loadTime, 1, fetch.FromOrigin)
		second.want(window*4/5+loadTime, 1, fetch.FromOrigin)
		w.wantCalls("get a", "get b", "acquire ab", "load ab", "fill ab")

		n.get("c").want(window+loadTime, 1, fetch.FromOrigin)
		n.get("de").want(loadTime, 1, fetch.FromOrigin)
		w.nodeWithWindow().get("a").want(0, 1, fetch.FromL2)
	})
}

func TestAWindowOutlivesTheCallerWhoOpenedIt(t *testing.T) {
	inBubble(t, func(w *world) {
		n := w.nodeWithWindow()
		ctx, cancel := context.WithCancel(w.Context())
		first, second := n.start(ctx, "a"), n.get("b")
		cancel()
		first.wantError(0, context.Canceled)
		second.want(window+loadTime, 1, fetch.FromOrigin)
	})
}

func TestADeleteDuringAWindowsLoadSparesItsOtherKeys(t *testing.T) {
	inBubble(t, func(w *world) {
		n := w.nodeWithWindow()
		first, second := n.get("a"), n.get("b")
		time.Sleep(window + loadTime/2)
		w.write("b")
		first.want(window+loadTime, 1, fetch.FromOrigin)
		second.want(window+loadTime, 1, fetch.FromOrigin)
		n.get("a").want(0, 1, fetch.FromL1)
		n.get("b").want(window+loadTime, 2, fetch.FromOrigin)
	})
}

func TestClosingEndsAWindow(t *testing.T) {
	inBubble(t, func(w *world) {
		n := w.nodeWithWindow()
		first, second := n.get("a"), n.get("b")
		n.Tasks.Close()
		first.wantError(0, errs.ErrClosed)
		second.wantError(0, errs.ErrClosed)
	})
}
