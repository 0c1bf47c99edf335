package keyname_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/tiercache/tiercache/internal/keyname"
)

func wantDecimal[K comparable](t *testing.T, keys ...K) {
	t.Helper()
	for _, key := range keys {
		if got, want := keyname.ViewInteger(new(keyname.Digits), key), fmt.Sprint(key); got != want {
			t.Errorf("%s is named %q", want, got)
		}
	}
}

func TestAnIntegersNameIsItsDecimalForm(t *testing.T) {
	wantDecimal[int64](t, 0, 9, 10, -1, -10, 1234567, math.MaxInt64, math.MinInt64)
	wantDecimal[uint64](t, 0, 100, math.MaxUint64)
	wantDecimal[int8](t, math.MinInt8, math.MaxInt8)
}
