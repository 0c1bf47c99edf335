package pack

import (
	"bytes"
	"encoding"
	"encoding/gob"
	"encoding/json"
	"errors"
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/tiercache/tiercache/codec/internal/bound"
	"github.com/tiercache/tiercache/codec/internal/shape"
)

type decoder struct {
	bound.Reader
	newZones int
	texts    texts
}

// Decode sets v from data. It first has bound.Msgpack check the data, and relies on that for
// the lengths, the nesting, and the names and order of fields.
func Decode(s *shape.Shape, data []byte, v reflect.Value) error {
	textBytes, err := bound.Msgpack(s, data)
	if err != nil {
		return err
	}
	d := decoder{Reader: bound.Reader{Data: data}, texts: texts{left: textBytes}}
	return d.value(s, v)
}

func (d *decoder) value(s *shape.Shape, v reflect.Value) (err error) {
	code := d.Data[d.Pos]
	switch {
	case code == msgpcode.Nil:
		d.Pos++
		v.SetZero()
		return nil
	case s.Marshal == shape.MsgpackMethod, s.Unmarshal == shape.MsgpackMethod:
		start := d.Pos
		d.skip()
		return newLibraryDecoder(d.Data[start:d.Pos]).DecodeValue(v)
	case s.Kind == shape.Pointer:
		return d.pointer(s, v)
	case s.Kind == shape.Any:
		held, err := d.held()
		if err == nil {
			v.Set(reflect.ValueOf(held))
		}
		return err
	}

	switch class, n := d.Next(); {
	case class == bound.String, class == bound.Bytes:
		return d.setBytes(s, d.Last(n), v)
	case s.Unmarshal != shape.NoMethod:
	case s.Kind == shape.Struct && (class == bound.Map || class == bound.List):
		return d.fields(s, class, n, v)
	case s.Kind == shape.Map && class == bound.Map:
		return d.entries(s, n, v)
	case (s.Kind == shape.Slice || s.Kind == shape.Array && n == v.Len()) && class == bound.List:
		return d.list(s, n, v)
	case s.Kind == shape.Time && class == bound.Extension:
		*v.Addr().Interface().(*time.Time), err = d.time(code, d.Last(n))
		return err
	case s.Kind == shape.Scalar && class != bound.List && class != bound.Map:
		return setScalar(class, code, d.Last(n), v)
	}
	return bound.ErrMismatch
}

func newLibraryDecoder(data []byte) *msgpack.Decoder {
	library := msgpack.NewDecoder(bytes.NewReader(data))
	library.SetCustomStructTag(fallbackTag)
	return library
}

func (d *decoder) skip() {
	for left := 1; left > 0; left-- {
		switch class, n := d.Next(); class {
		case bound.List:
			left += n
		case bound.Map:
			left += 2 * n
		}
	}
}

func (d *decoder) pointer(s *shape.Shape, v reflect.Value) error {
	if !d.AtNilPointee() {
		if v.IsNil() { // unless the UnmarshalJSON of an enclosing struct has set it
			v.Set(reflect.New(s.Elem.Type))
		}
		return d.value(s.Elem, v.Elem())
	}
	d.Next()
	for range d.Last(1)[0] {
		if v.Kind() != reflect.Pointer {
			return bound.ErrMismatch
		}
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	return nil
}

func (d *decoder) fields(s *shape.Shape, class bound.Class, n int, v reflect.Value) error {
	rest := s.Fields
	for range n {
		if class == bound.Map {
			_, size := d.Next()
			for name := d.Last(size); rest[0].Name != string(name); {
				rest = rest[1:]
			}
		}
		if err := d.value(rest[0].Shape, rest[0].Make(v)); err != nil {
			return err
		}
		rest = rest[1:]
	}
	return nil
}

func (d *decoder) list(s *shape.Shape, n int, v reflect.Value) error {
	if s.Kind == shape.Slice && n == 0 {
		v.Set(reflect.MakeSlice(s.Type, 0, 0))
	} else if s.Kind == shape.Slice {
		v.SetZero()
		v.Grow(n)
		v.SetLen(n)
		v.SetCap(n) // so that readers who append do not share the rest
	}
	for i := range n {
		if err := d.value(s.Elem, v.Index(i)); err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) entries(s *shape.Shape, n int, v reflect.Value) error {
	v.Set(reflect.MakeMapWithSize(s.Type, n))
	if n == 0 {
		return nil
	}
	key, elem := reflect.New(s.Key.Type).Elem(), reflect.New(s.Elem.Type).Elem()
	for range n {
		key.SetZero()
		elem.SetZero()
		if err := d.value(s.Key, key); err != nil {
			return err
		}
		if err := d.value(s.Elem, elem); err != nil {
			return err
		}
		v.SetMapIndex(key, elem)
	}
	return nil
}

// setBytes sets v from a string or from bytes. It copies them, or v would keep all of the
// encoded value alive.
func (d *decoder) setBytes(s *shape.Shape, data []byte, v reflect.Value) error {
	ofBytes := s.Elem != nil && s.Elem.Type.Kind() == reflect.Uint8
	switch {
	case s.Unmarshal != shape.NoMethod:
		return unmarshal(s.Unmarshal, clone(data), v)
	case v.Kind() == reflect.String:
		v.SetString(d.texts.add(data))
	case s.Kind == shape.Slice && ofBytes:
		v.SetBytes(clone(data))
	case s.Kind == shape.Array && ofBytes && len(data) == v.Len():
		copy(v.Bytes(), data)
	case s.Kind == shape.Error:
		v.Set(reflect.ValueOf(errors.New(string(data))))
	default:
		return bound.ErrMismatch
	}
	return nil
}

func clone(data []byte) []byte { return slices.Clip(bytes.Clone(data)) }

func unmarshal(m shape.Method, data []byte, v reflect.Value) error {
	if v.Kind() == reflect.Map {
		v.Set(reflect.MakeMap(v.Type())) // for a method with a value receiver
	}
	switch ptr := v.Addr().Interface(); m {
	case shape.BinaryMethod:
		return ptr.(encoding.BinaryUnmarshaler).UnmarshalBinary(data)
	case shape.TextMethod:
		return ptr.(encoding.TextUnmarshaler).UnmarshalText(data)
	case shape.GobMethod:
		return ptr.(gob.GobDecoder).GobDecode(data)
	default:
		return ptr.(json.Unmarshaler).UnmarshalJSON(data)
	}
}

func setScalar(class bound.Class, code byte, payload []byte, v reflect.Value) error {
	var n uint64
	switch class {
	case bound.Int:
		n = uint64(signed(code, payload))
	case bound.Uint:
		n = unsigned(payload)
	}
	integer, negative := class == bound.Int || class == bound.Uint, class == bound.Int && int64(n) < 0
	switch {
	case integer && v.CanInt() && negative == (int64(n) < 0) && !v.OverflowInt(int64(n)):
		v.SetInt(int64(n))
	case integer && v.CanUint() && !negative && !v.OverflowUint(n):
		v.SetUint(n)
	case class == bound.Float && v.CanFloat():
		v.SetFloat(float(payload))
	case class == bound.Bool && v.Kind() == reflect.Bool:
		v.SetBool(code == msgpcode.True)
	default:
		return bound.ErrMismatch
	}
	return nil
}

func unsigned(payload []byte) (n uint64) {
	for _, b := range payload {
		n = n<<8 | uint64(b)
	}
	return n
}

func signed(code byte, payload []byte) int64 {
	if len(payload) == 0 {
		return int64(int8(code))
	}
	unused := 64 - 8*len(payload)
	return int64(unsigned(payload)<<unused) >> unused
}

func float(payload []byte) float64 {
	if len(payload) == 4 {
		return float64(math.Float32frombits(uint32(unsigned(payload))))
	}
	return math.Float64frombits(unsigned(payload))
}

// held decodes a value for an interface.
func (d *decoder) held() (_ any, err error) {
	start, code := d.Pos, d.Data[d.Pos]
	switch class, n := d.Next(); class {
	case bound.Nil:
		return nil, nil
	case bound.Bool:
		return code == msgpcode.True, nil
	case bound.String:
		return string(d.Last(n)), nil
	case bound.Bytes:
		return clone(d.Last(n)), nil
	case bound.List:
		list := make([]any, n)
		for i := 0; i < n && err == nil; i++ {
			list[i], err = d.held()
		}
		return list, err
	case bound.Map:
		return d.heldEntries(n)
	case bound.Extension:
		if payload := d.Last(n); payload[0] == timestamp || payload[0] == zonedTime {
			return d.time(code, payload)
		}
		return newLibraryDecoder(d.Data[start:d.Pos]).DecodeInterface() // it may have been registered there
	default:
		return heldNumber(code, d.Last(n)), nil
	}
}

func (d *decoder) heldEntries(n int) (_ map[string]any, err error) {
	entries := make(map[string]any, n)
	for i := 0; i < n && err == nil; i++ {
		class, size := d.Next()
		if class != bound.String && class != bound.Bytes {
			return nil, bound.ErrMismatch
		}
		key := string(d.Last(size))
		entries[key], err = d.held()
	}
	return entries, err
}

// heldNumber returns a number in the type of the width in which it was written.
func heldNumber(code byte, payload []byte) any {
	switch n := unsigned(payload); code {
	case msgpcode.Uint8:
		return uint8(n)
	case msgpcode.Uint16:
		return uint16(n)
	case msgpcode.Uint32:
		return uint32(n)
	case msgpcode.Uint64:
		return n
	case msgpcode.Int16:
		return int16(n)
	case msgpcode.Int32:
		return int32(n)
	case msgpcode.Int64:
		return int64(n)
	case msgpcode.Float:
		return float32(float(payload))
	case msgpcode.Double:
		return float(payload)
	}
	return int8(signed(code, payload))
}
