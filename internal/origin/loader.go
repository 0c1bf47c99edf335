package origin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tiercache/tiercache/internal/errs"
	"github.com/tiercache/tiercache/internal/keyname"
)

// A Loader is a user's function that reads the origin. At most one of One and Many
// is set. The zero Loader is that of a cache which has none.
type Loader[K comparable, V any] struct {
	One  func(context.Context, K) (V, error)
	Many func(context.Context, []K) (map[K]V, error)
	// Matcher finds Many's answers under keys that are not equal to those asked for.
	// If it is nil, only equal keys match.
	Matcher *keyname.Matcher[K]
	// Window is how long a single key waits for others, to share a call to Many with them. A cache
	// has at most one loader with a Window.
	Window time.Duration
}

// Exists reports whether there is a function to call.
func (l Loader[K, V]) Exists() bool { return l.One != nil || l.Many != nil }

// TakesMany reports whether one call can load several keys.
func (l Loader[K, V]) TakesMany() bool { return l.Many != nil }

// Or returns l if that exists, and otherwise other.
func (l Loader[K, V]) Or(other Loader[K, V]) Loader[K, V] {
	if l.Exists() {
		return l
	}
	return other
}

// Load calls the function once, and then gives row the result for each key. There
// must be just one key unless the loader TakesMany. notFound, which may be nil, is
// the origin's own error for a missing row.
func (l Loader[K, V]) Load(ctx context.Context, keys []K, notFound error, row func(i int, value V, found bool)) error {
	var value V
	var values map[K]V
	var err error
	if l.TakesMany() {
		values, err = l.Many(ctx, slices.Clone(keys)) // it may sort them
	} else {
		value, err = l.One(ctx, keys[0])
	}

	missing := errors.Is(err, errs.ErrNotFound) || notFound != nil && errors.Is(err, notFound)
	switch {
	case missing && len(keys) > 1:
		// The error is not wrapped, or each caller would take its own key for the missing one.
		return fmt.Errorf("LoadMany must leave missing keys out of its map, but returned %q", err.Error())
	case err != nil && !missing:
		return err
	}
	if l.TakesMany() && !missing {
		keyname.Match(l.Matcher, keys, values, row)
	} else {
		row(0, value, !missing)
	}
	return nil
}
