package bound

import (
	"errors"
	"fmt"

	"github.com/tiercache/tiercache/codec/internal/shape"
	"github.com/tiercache/tiercache/internal/limit"
)

var (
	errMalformed = errors.New("not one whole msgpack value")

	// ErrMismatch is for msgpack that was not written from the type.
	ErrMismatch = errors.New("the msgpack does not have the type's shape")
)

// Msgpack checks that data is exactly one msgpack value, and that decoding it into
// a value of shape s stays within the limits. It allocates nothing unless it
// fails. It returns the total length of the value's short strings.
func Msgpack(s *shape.Shape, data []byte) (textBytes int, err error) {
	p := msgpackScanner{Reader: Reader{Data: data}, memory: baseline(s, data)}
	if err := p.value(s, 0); err != nil {
		return 0, err
	}
	if p.Pos != len(data) {
		return 0, errMalformed
	}
	return p.textBytes, p.check()
}

// ShortString is the length of the longest string that counts as short.
const ShortString = 128

type msgpackScanner struct {
	memory
	Reader
	textBytes int
}

// value scans one value, which is nested in depth lists and maps.
func (p *msgpackScanner) value(s *shape.Shape, depth int) error {
	nilPointee := s.Kind == shape.Pointer && p.AtNilPointee()
	class, n := p.Next()
	switch class {
	case Invalid:
		return errMalformed
	case Nil:
		if s.Kind == shape.Time {
			return ErrMismatch
		}
		return nil
	}
	s = p.follow(s)

	if class == String && s.Kind == shape.Scalar && n <= ShortString {
		p.textBytes += n
	}
	if class != List && class != Map {
		// Where the msgpack library expects a map, it also looks inside an extension, and
		// would trust an unchecked length that it found there.
		if s.Kind == shape.Map && !nilPointee {
			return ErrMismatch
		}
		return nil
	}
	if depth == limit.Depth {
		return errDepth
	}
	if class == List {
		return p.list(s, n, depth+1)
	}
	return p.entries(s, n, depth+1)
}

func (p *msgpackScanner) list(s *shape.Shape, n, depth int) error {
	elem := opaque
	switch s.Kind {
	case shape.Opaque:
	case shape.Any:
		s, elem = anyList, anyValue
	case shape.Slice, shape.Array:
		elem = s.Elem
	default:
		if !s.Tuple || n != len(s.Fields) {
			return ErrMismatch
		}
	}
	p.addElements(s, n)
	for i := range n {
		if s.Tuple {
			elem = s.Fields[i].Shape
		}
		if err := p.value(elem, depth); err != nil {
			return err
		}
	}
	return p.check()
}

func (p *msgpackScanner) entries(s *shape.Shape, n, depth int) error {
	key, elem := opaque, opaque
	switch s.Kind {
	case shape.Opaque:
	case shape.Any:
		s, key, elem = anyMap, anyMap.Key, anyValue
	case shape.Map:
		key, elem = s.Key, s.Elem
	case shape.Struct:
		return p.fields(s, n, depth)
	default:
		return ErrMismatch
	}
	p.addElements(s, n)
	for range n {
		if err := p.value(key, depth); err != nil {
			return err
		}
		if err := p.value(elem, depth); err != nil {
			return err
		}
	}
	return p.check()
}

// fields scans a struct. It accepts only what the encoder writes: known names, in
// order.
func (p *msgpackScanner) fields(s *shape.Shape, n, depth int) error {
	p.addElements(s, n)
	rest := s.Fields
	for range n {
		class, size := p.Next()
		if class != String {
			return ErrMismatch
		}
		name := p.Last(size)
		for len(rest) > 0 && rest[0].Name != string(name) {
			rest = rest[1:]
		}
		if len(rest) == 0 {
			return fmt.Errorf("%w: unexpected field %.64q", ErrMismatch, name)
		}
		if err := p.value(rest[0].Shape, depth); err != nil {
			return err
		}
		rest = rest[1:]
	}
	return p.check()
}
