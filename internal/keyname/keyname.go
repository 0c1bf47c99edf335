// Package keyname turns a cache's keys into the names that they have in L1 and in Redis.
// The names are stored, so docs/format.md binds them.
package keyname

import (
	"fmt"
	"reflect"
	"unsafe"
)

// Digits has room for the longest integer's name.
type Digits [20]byte

// An Encoder names the keys of one cache.
type Encoder[K comparable] struct {
	Name func(K) (string, error)

	// These let an L1 hit get the same name with no allocation.
	Integer  bool // [ViewInteger] gives it
	Verbatim bool // K is string, and each key is its own name

	// Fields has the paths of a struct's fields, such as "Owner.ID", in the order in
	// which a name has them. It is empty unless names are built from fields.
	Fields []string

	// looseNames are the functions by which a [Matcher] finds keys that are one key
	// although they are not equal, the strictest first.
	looseNames []func(K) (string, error)
}

// NewEncoder returns the built-in encoder for K, unless custom is given.
func NewEncoder[K comparable](custom func(K) string) (Encoder[K], error) {
	t := reflect.TypeFor[K]()
	switch {
	case custom != nil:
		e := Encoder[K]{Name: func(key K) (string, error) { return custom(key), nil }}
		e.looseNames = append(e.looseNames, e.Name)
		return e, nil
	case t.Kind() == reflect.String:
		name := func(key K) (string, error) { return reflect.ValueOf(key).String(), nil }
		return Encoder[K]{Name: name, Verbatim: t == reflect.TypeFor[string]()}, nil
	case IsInteger[K]():
		return Encoder[K]{Integer: true, Name: func(key K) (string, error) { return ViewInteger(new(Digits), key), nil }}, nil
	}
	parts, err := partsOf(t)
	if err != nil {
		return Encoder[K]{}, fmt.Errorf("keys of type %v have no built-in name: %w; set Options.Key, or use a string, "+
			"an integer, a byte array, an encoding.TextMarshaler or a struct of those", t, err)
	}
	e := Encoder[K]{Name: namer[K](parts), Fields: parts.paths()}
	e.looseNames = append(e.looseNames, e.Name)
	if holdsTime(t) {
		e.looseNames = append(e.looseNames, namer[K](parts.inUTC()))
	}
	return e, nil
}

func namer[K comparable](p parts) func(K) (string, error) {
	return func(key K) (string, error) { return p.name(reflect.ValueOf(&key).Elem()) }
}

// IsInteger reports whether K is of an integer kind.
func IsInteger[K comparable]() bool {
	zero := reflect.Zero(reflect.TypeFor[K]())
	return zero.CanInt() || zero.CanUint()
}

// ViewInteger writes the name of a key that is an integer to d, and returns a string that
// shares d's memory. So d must not be used again while that string is.
func ViewInteger[K comparable](d *Digits, key K) string {
	var n uint64
	negative := false
	switch v := reflect.ValueOf(key); {
	case !v.CanInt():
		n = v.Uint()
	case v.Int() < 0:
		n, negative = -uint64(v.Int()), true
	default:
		n = uint64(v.Int())
	}
	i := len(d) - 1
	for ; n >= 10; i, n = i-1, n/10 {
		d[i] = '0' + byte(n%10)
	}
	d[i] = '0' + byte(n)
	if negative {
		i--
		d[i] = '-'
	}
	return unsafe.String(&d[i], len(d)-i)
}
