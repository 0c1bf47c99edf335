package suite

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func TestASurplusCopyDoesNotHideAMissingOne(t *testing.T) {
	d := delivery{copiesEach: 2, copies: make([]int, 2)}
	done := d.begin(7)
	for range 3 {
		d.arrived(0, 7, 10)
	}
	d.arrived(1, 7, 10)
	d.arrived(1, 6, 10) // of an earlier invalidation
	if got := d.awaited(); !slices.Equal(got, []int{1}) {
		t.Fatalf("awaiting the nodes %v, want only 1", got)
	}
	d.arrived(1, 7, 10)
	<-done
	var total deliveryCounts
	d.moveCounts(&total)
	var lags uint32
	for _, n := range total.lag {
		lags += n
	}
	if total.messages != 4 || total.bytes != 40 || lags != 1 {
		t.Errorf("counted %d messages, %d bytes and %d lags; want 4, 40 and 1", total.messages, total.bytes, lags)
	}
}

func TestTheBusFailsIfANodeMissesAnInvalidation(t *testing.T) {
	c := tiny(t)
	c.Watch = 50 * time.Millisecond
	redis, err := c.Redis.StartStandalone(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer redis.Stop()
	f, err := openFleet(t.Context(), c, ours[0], redis, 2)
	if err != nil {
		t.Fatal(err)
	}
	defer f.close()
	f.nodes[1].Close()
	if err := f.deleteNext(t.Context(), 0, 0); err == nil || !strings.Contains(err.Error(), "1] missed the invalidation") {
		t.Errorf("got %v", err)
	}
}
