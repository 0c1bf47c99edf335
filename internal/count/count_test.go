package count_test

import (
	"sync"
	"testing"

	"github.com/tiercache/tiercache/internal/count"
)

func TestNoIncrementIsLost(t *testing.T) {
	const goroutines, each = 200, 1000
	var c count.Striped
	var wg sync.WaitGroup
	for range goroutines {
		wg.Go(func() {
			for range each {
				c.Inc()
			}
		})
	}
	if wg.Wait(); c.Value() != goroutines*each {
		t.Errorf("the count is %d, want %d", c.Value(), goroutines*each)
	}
}
