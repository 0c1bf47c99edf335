package codec

import (
	"fmt"
	"reflect"

	"github.com/tiercache/tiercache/codec/internal/bound"
	"github.com/tiercache/tiercache/codec/internal/shape"
	"github.com/tiercache/tiercache/internal/diff"
)

// An encoding is a reflection-based encoder and decoder, together with the checks
// that make them safe to run. Every reflect.Value here is addressable, so that methods
// with pointer receivers, such as big.Int's, can be called.
type encoding struct {
	format *shape.Format
	encode func(s *shape.Shape, v reflect.Value) ([]byte, error)
	// decode checks data against the limits, and then sets v.
	decode func(s *shape.Shape, data []byte, v reflect.Value) error

	// mayDiffer reports whether data, the encoding of v, may decode to another value. It
	// is nil if encode itself fails on such values.
	mayDiffer func(s *shape.Shape, v reflect.Value, data []byte) (bool, error)
}

func (e *encoding) marshal(s *shape.Shape, v reflect.Value) (data []byte, err error) {
	defer recoverTo(&err)
	if err := bound.Value(e.format, s, v); err != nil {
		return nil, s.AtRoot(err)
	}
	if data, err = e.encode(s, v); err != nil {
		return nil, s.AtRoot(err)
	}
	if err := bound.Length(len(data)); err != nil {
		return nil, err
	}
	if err := e.verify(s, v, data); err != nil {
		return nil, err
	}
	return data, nil
}

// verify fails if data is known to decode to something other than v. A cache compares
// only a sample of its values, so the changes that can be foreseen are looked for here.
func (e *encoding) verify(s *shape.Shape, v reflect.Value, data []byte) error {
	doubt := s.Traits&shape.Hollow != 0
	if e.mayDiffer != nil {
		may, err := e.mayDiffer(s, v, data)
		if err != nil {
			return s.AtRoot(err)
		}
		doubt = doubt || may
	}
	if !doubt {
		return nil
	}
	decoded := reflect.New(s.Type).Elem()
	if err := e.unmarshal(s, data, decoded); err != nil {
		return err
	}
	if d, differs := diff.Compare(v, decoded).Change(); differs {
		return d.Err()
	}
	return nil
}

func (e *encoding) unmarshal(s *shape.Shape, data []byte, v reflect.Value) (err error) {
	defer recoverTo(&err)
	if err := bound.Length(len(data)); err != nil {
		return err
	}
	return e.decode(s, data, v)
}

func recoverTo(err *error) {
	if r := recover(); r != nil {
		*err = fmt.Errorf("codec panicked: %v", r)
	}
}

// checked is the Codec of an encoding for one type.
type checked[V any] struct {
	encoding
	shape   *shape.Shape
	typeErr error // why V cannot be stored; shape is then nil
}

func newChecked[V any](e encoding) *checked[V] {
	s, err := e.format.Of(reflect.TypeFor[V]())
	return &checked[V]{encoding: e, shape: s, typeErr: err}
}

func (c *checked[V]) Fingerprint() (string, error) {
	if c.typeErr != nil {
		return "", c.typeErr
	}
	return c.format.Fingerprint(c.shape), nil
}

func (c *checked[V]) Marshal(v V) ([]byte, error) {
	if c.typeErr != nil {
		return nil, c.typeErr
	}
	return c.marshal(c.shape, reflect.ValueOf(&v).Elem())
}

func (c *checked[V]) Unmarshal(data []byte) (zero V, err error) {
	if c.typeErr != nil {
		return zero, c.typeErr
	}
	var v V
	if err := c.unmarshal(c.shape, data, reflect.ValueOf(&v).Elem()); err != nil {
		return zero, err
	}
	return v, nil
}
