package tier_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tiercache/tiercache/tier"
)

func ExampleOptions_batchWindow() {
	node, closeAll := exampleNode()
	defer closeAll()
	db := Repo{7: {ID: 7, Name: "Corner Bakery"}}

	shops, err := tier.New(node, "shops", tier.Options[int64, Shop]{
		LoadMany:    db.Shops,
		BatchWindow: 2 * time.Millisecond,
		TTL:         10 * time.Minute,
	})
	check(err)
	shop, err := shops.Get(context.Background(), 7)
	fmt.Println(shop.Name, err)
	// Output:
	// the database is asked for [7]
	// Corner Bakery <nil>
}

const longWindow = 500 * time.Millisecond

// withWindow runs a test on a fake clock, with a cache whose loader has the even keys.
func withWindow(t *testing.T, onLoad func(context.Context, *tier.Cache[int, int], []int), test func(*testing.T, *tier.Cache[int, int])) {
	synctest.Test(t, func(t *testing.T) {
		node, closeAll := exampleNode()
		defer closeAll()
		var evens *tier.Cache[int, int]
		evens, err := tier.New(node, "evens", tier.Options[int, int]{
			TTL: time.Hour, BatchWindow: longWindow,
			LoadMany: func(ctx context.Context, keys []int) (map[int]int, error) {
				onLoad(ctx, evens, keys)
				found := map[int]int{}
				for _, key := range keys {
					if key%2 == 0 {
						found[key] = -key
					}
				}
				return found, nil
			},
		})
		if err != nil {
			t.Fatal(err)
		}
		test(t, evens)
	})
}

func TestConcurrentGetsShareLoadsOfAtMostAThousandKeys(t *testing.T) {
	sizes := make(chan int, 1500)
	withWindow(t, func(_ context.Context, _ *tier.Cache[int, int], keys []int) { sizes <- len(keys) }, func(t *testing.T, evens *tier.Cache[int, int]) {
		var readers sync.WaitGroup
		for key := range cap(sizes) {
			readers.Go(func() {
				if got, err := evens.Get(t.Context(), key); key%2 == 0 && got != -key || key%2 == 1 && !errors.Is(err, tier.ErrNotFound) {
					t.Errorf("Get(%d) = %d, %v", key, got, err)
				}
			})
		}
		readers.Wait()
	})
	close(sizes)
	var got []int
	for size := range sizes {
		got = append(got, size)
	}
	if slices.Sort(got); !slices.Equal(got, []int{500, 1000}) {
		t.Errorf("the loads had %v keys", got)
	}
}

func TestALoadersOwnReadOpensNoWindow(t *testing.T) {
	readParent := func(ctx context.Context, evens *tier.Cache[int, int], keys []int) {
		if keys[0] == 4 {
			if _, err := evens.Get(ctx, 2); err != nil {
				t.Error(err)
			}
		}
	}
	withWindow(t, readParent, func(t *testing.T, evens *tier.Cache[int, int]) {
		began := time.Now()
		if _, err := evens.Get(t.Context(), 4); err != nil || time.Since(began) >= 2*longWindow {
			t.Errorf("Get took %v, and its error is %v", time.Since(began), err)
		}
	})
}

func TestBadBatchWindows(t *testing.T) {
	node, closeAll := exampleNode()
	defer closeAll()
	for cure, opts := range map[string]tier.Options[int64, Shop]{
		"set Options.LoadMany": {TTL: time.Hour, BatchWindow: time.Millisecond, Load: Repo{}.Shop},
		"with a unit":          {TTL: time.Hour, BatchWindow: 2, LoadMany: Repo{}.Shops},
		"to 1s":                {TTL: time.Hour, BatchWindow: time.Minute, LoadMany: Repo{}.Shops},
	} {
		if _, err := tier.New(node, "shops", opts); err == nil || !strings.Contains(err.Error(), cure) {
			t.Errorf("the error is %v, want one that says %q", err, cure)
		}
	}
}
