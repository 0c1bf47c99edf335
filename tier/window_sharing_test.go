package tier_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tiercache/tiercache/tier"
)

// withAndWithoutWindow runs a test without a window and with one, which must change no result.
func withAndWithoutWindow(t *testing.T, w time.Duration, test func(*testing.T, *tier.Node, time.Duration)) {
	for _, w := range []time.Duration{0, w} {
		t.Run(w.String(), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				node, closeAll := exampleNode()
				defer closeAll()
				test(t, node, w)
			})
		})
	}
}

func openRows(t *testing.T, n *tier.Node, name string, w time.Duration, row func(context.Context, int) (int, error)) *tier.Cache[int, int] {
	c, err := tier.New(n, name, tier.Options[int, int]{TTL: time.Hour, BatchWindow: w, LoadMany: func(ctx context.Context, keys []int) (map[int]int, error) {
		m := map[int]int{}
		for _, k := range keys {
			v, err := row(ctx, k)
			if err != nil {
				return nil, err
			}
			m[k] = v
		}
		return m, nil
	}})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func startGets(t *testing.T, wg *sync.WaitGroup, c *tier.Cache[int, int], keys ...int) {
	for _, k := range keys {
		wg.Go(func() {
			began := time.Now()
			if _, err := c.Get(t.Context(), k); err != nil {
				t.Errorf("Get(%d) after %v: %v", k, time.Since(began), err)
			}
		})
	}
}

func TestALoaderMayReadAKeyOfItsOwnWindow(t *testing.T) {
	withAndWithoutWindow(t, 2*time.Millisecond, func(t *testing.T, n *tier.Node, w time.Duration) {
		var c *tier.Cache[int, int]
		c = openRows(t, n, "tree", w, func(ctx context.Context, k int) (int, error) {
			if k == 4 {
				return c.Get(ctx, 2)
			}
			return k, nil
		})
		var wg sync.WaitGroup
		startGets(t, &wg, c, 4, 2, 9)
		wg.Wait()
	})
}

// User 1 is made from team 1, and team 2 from user 2, so no key depends on itself.
func TestTwoCachesWindowsDoNotWaitForEachOther(t *testing.T) {
	withAndWithoutWindow(t, 2*time.Millisecond, func(t *testing.T, n *tier.Node, w time.Duration) {
		var users, teams *tier.Cache[int, int]
		users = openRows(t, n, "users", w, func(ctx context.Context, k int) (int, error) {
			if k == 1 {
				return teams.Get(ctx, 1)
			}
			return k, nil
		})
		teams = openRows(t, n, "teams", w, func(ctx context.Context, k int) (int, error) {
			if k == 2 {
				return users.Get(ctx, 2)
			}
			return k, nil
		})
		var wg sync.WaitGroup
		startGets(t, &wg, users, 1, 2)
		startGets(t, &wg, teams, 1, 2)
		wg.Wait()
	})
}

func TestAnL2HitDoesNotWaitForAWindow(t *testing.T) {
	withAndWithoutWindow(t, 500*time.Millisecond, func(t *testing.T, n *tier.Node, w time.Duration) {
		c := openRows(t, n, "c", w, func(_ context.Context, k int) (int, error) {
			if k == 999 {
				time.Sleep(2 * time.Second)
			}
			return k, nil
		})
		check(c.Set(t.Context(), -1, 1))
		var wg sync.WaitGroup
		for k := range 70 {
			startGets(t, &wg, c, k)
		}
		wg.Wait()
		startGets(t, &wg, c, 999)
		time.Sleep(600 * time.Millisecond)
		began := time.Now()
		if r, err := c.Lookup(t.Context(), -1); time.Since(began) > 100*time.Millisecond {
			t.Errorf("a hit in %v took %v (%v)", r.Source, time.Since(began), err)
		}
		wg.Wait()
	})
}

type transactionKey struct{}

func TestUpdatesCallbackLoadsNobodyElsesKey(t *testing.T) {
	withAndWithoutWindow(t, 200*time.Millisecond, func(t *testing.T, n *tier.Node, w time.Duration) {
		c := openRows(t, n, "c", w, func(ctx context.Context, k int) (int, error) {
			if k == 3 && ctx.Value(transactionKey{}) != nil {
				return -3, nil // not committed
			}
			return k, nil
		})
		var wg sync.WaitGroup
		began := make(chan struct{})
		wg.Go(func() {
			_, _ = c.Update(t.Context(), 1, func(ctx context.Context) (int, error) {
				close(began)
				_, _ = c.Get(context.WithValue(ctx, transactionKey{}, true), 2) // a row that the transaction has not touched
				return 0, errors.New("rolled back")
			})
		})
		<-began
		time.Sleep(50 * time.Millisecond)
		_, _ = c.Get(t.Context(), 3)
		wg.Wait()
		time.Sleep(time.Minute)
		if v, _ := c.Get(t.Context(), 3); v != 3 {
			t.Errorf("a minute after the rollback Get(3) = %d", v)
		}
	})
}

func TestShadowModeOpensNoWindow(t *testing.T) {
	withAndWithoutWindow(t, 2*time.Millisecond, func(t *testing.T, n *tier.Node, w time.Duration) {
		c := openRows(t, n, "c", w, func(_ context.Context, k int) (int, error) {
			if k == 1 {
				return 0, errors.New("bad row")
			}
			return k, nil
		})
		check(n.SetMode(t.Context(), "c", tier.Shadow))
		var wg sync.WaitGroup
		wg.Go(func() { _, _ = c.Get(t.Context(), 1) })
		startGets(t, &wg, c, 2)
		wg.Wait()
	})
}

func TestAWindowHasNoKeyTwice(t *testing.T) {
	for _, local := range []bool{false, true} {
		withAndWithoutWindow(t, 500*time.Millisecond, func(t *testing.T, n *tier.Node, w time.Duration) {
			if local {
				var err error
				n, err = tier.OpenLocal(tier.NodeOptions{})
				check(err)
				defer func() { _ = n.Close() }()
			}
			c, err := tier.New(n, "c", tier.Options[int, int]{TTL: time.Hour, BatchWindow: w, LoadMany: func(_ context.Context, keys []int) (map[int]int, error) {
				if len(slices.Compact(slices.Clone(keys))) != len(keys) {
					t.Errorf("local %v: LoadMany(%v)", local, keys)
				}
				return map[int]int{1: 1}, nil
			}})
			check(err)
			var wg sync.WaitGroup
			startGets(t, &wg, c, 1)
			time.Sleep(time.Millisecond)
			check(c.Delete(t.Context(), 1))
			startGets(t, &wg, c, 1)
			wg.Wait()
		})
	}
}

func TestARealCycleIsFoundInAWindow(t *testing.T) {
	withAndWithoutWindow(t, 2*time.Millisecond, func(t *testing.T, n *tier.Node, w time.Duration) {
		var c *tier.Cache[int, int]
		c = openRows(t, n, "c", w, func(ctx context.Context, k int) (int, error) { return c.Get(ctx, k) })
		if _, err := c.Get(t.Context(), 1); err == nil || !strings.Contains(err.Error(), "cycle") {
			t.Errorf("the error is %v, want one about a cycle", err)
		}
	})
}
