// Package jsonx extends encoding/json to the types of which it would lose a part. It
// handles only the way down to such a part, and leaves the rest to encoding/json.
package jsonx

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"github.com/tiercache/tiercache/codec/internal/bound"
	"github.com/tiercache/tiercache/codec/internal/shape"
)

// A span is one value within the JSON that is being decoded. Unlike a json.RawMessage it
// is not a copy, which would cost memory at each level of nesting.
type span []byte

func (s *span) UnmarshalJSON(data []byte) error {
	*s = data
	return nil
}

// isPlain reports whether s has none of these traits, or has methods that take over.
func isPlain(s *shape.Shape, traits shape.Traits) bool {
	return s.Traits&traits == 0 || s.Marshal != shape.NoMethod || s.Unmarshal != shape.NoMethod
}

// Encode returns the JSON of an addressable value.
func Encode(s *shape.Shape, v reflect.Value) ([]byte, error) {
	if isPlain(s, shape.Split|shape.KeepsZero) || s.Kind != shape.Struct && s.Kind != shape.Array && v.IsNil() {
		return json.Marshal(v.Addr().Interface())
	}
	switch s.Kind {
	case shape.Pointer:
		return Encode(s.Elem, v.Elem())
	case shape.Struct:
		return encodeStruct(s, v)
	case shape.Map:
		entries := reflect.MakeMap(reflect.MapOf(v.Type().Key(), reflect.TypeFor[json.RawMessage]()))
		for entry := v.MapRange(); entry.Next(); {
			key, elem := entry.Key(), entry.Value()
			data, err := Encode(s.Elem, shape.Addressable(elem))
			if err != nil {
				return nil, shape.AtKey(key, err)
			}
			entries.SetMapIndex(key, reflect.ValueOf(json.RawMessage(data)))
		}
		return json.Marshal(entries.Interface())
	}
	out := []byte{'['}
	for i := range v.Len() {
		data, err := Encode(s.Elem, v.Index(i))
		if err != nil {
			return nil, shape.AtIndex(i, err)
		}
		out = append(withComma(out), data...)
	}
	return append(out, ']'), nil
}

func encodeStruct(s *shape.Shape, v reflect.Value) ([]byte, error) {
	out := []byte{'{'}
	for i := range s.Fields {
		f := &s.Fields[i]
		field, ok := f.In(v)
		if !ok || f.OmitZero && field.IsZero() {
			continue
		}
		data, err := encodeField(f, field)
		if err != nil {
			return nil, s.InField(f, err)
		}
		// No name has a character that needs an escape.
		out = fmt.Appendf(withComma(out), `"%s":%s`, f.Name, data)
	}
	return append(out, '}'), nil
}

func withComma(out []byte) []byte {
	if len(out) > 1 {
		return append(out, ',')
	}
	return out
}

// The tag option string takes effect only within a struct, so a field that has it is
// put in a struct of its own.
const quotedStart, quotedEnd = `{"V":`, `}`

func isQuoted(f *shape.Field) bool {
	return f.Has("string") && isPlain(f.Shape, shape.Split|shape.KeepsZero)
}

func newQuoted(t reflect.Type) reflect.Value {
	return reflect.New(reflect.StructOf([]reflect.StructField{{Name: "V", Type: t, Tag: `json:",string"`}}))
}

func encodeField(f *shape.Field, v reflect.Value) ([]byte, error) {
	if !isQuoted(f) {
		return Encode(f.Shape, v)
	}
	quoted := newQuoted(v.Type())
	quoted.Elem().Field(0).Set(v)
	data, err := json.Marshal(quoted.Interface())
	if err != nil {
		return nil, err
	}
	return data[len(quotedStart) : len(data)-len(quotedEnd)], nil
}

// Decode sets v, which must be zero, from data. It first has bound.JSON check the data.
func Decode(s *shape.Shape, data []byte, v reflect.Value) error {
	if err := bound.JSON(s, data); err != nil {
		return err
	}
	return decode(s, data, v)
}

func decode(s *shape.Shape, data []byte, v reflect.Value) error {
	if isPlain(s, shape.Split) {
		return json.Unmarshal(data, v.Addr().Interface())
	}
	if string(data) == "null" {
		return nil
	}
	switch s.Kind {
	case shape.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return decode(s.Elem, data, v.Elem())
	case shape.Struct:
		return decodeStruct(s, data, v)
	case shape.Map:
		return decodeMap(s, data, v)
	}
	return decodeList(s, data, v)
}

func decodeStruct(s *shape.Shape, data []byte, v reflect.Value) error {
	var fields map[string]span
	if err := json.Unmarshal(data, &fields); err != nil {
		return err
	}
	for i := range s.Fields {
		f := &s.Fields[i]
		if data, ok := fields[f.Name]; ok {
			if err := decodeField(f, data, f.Make(v)); err != nil {
				return err
			}
		}
	}
	return nil
}

func decodeField(f *shape.Field, data []byte, v reflect.Value) error {
	if !isQuoted(f) {
		return decode(f.Shape, data, v)
	}
	quoted := newQuoted(v.Type())
	err := json.Unmarshal(slices.Concat([]byte(quotedStart), data, []byte(quotedEnd)), quoted.Interface())
	v.Set(quoted.Elem().Field(0))
	return err
}

func decodeMap(s *shape.Shape, data []byte, v reflect.Value) error {
	entries := reflect.New(reflect.MapOf(v.Type().Key(), reflect.TypeFor[span]()))
	if err := json.Unmarshal(data, entries.Interface()); err != nil {
		return err
	}
	v.Set(reflect.MakeMap(v.Type()))
	for key, data := range entries.Elem().Seq2() {
		elem := reflect.New(v.Type().Elem()).Elem()
		if err := decode(s.Elem, data.Bytes(), elem); err != nil {
			return err
		}
		v.SetMapIndex(key, elem)
	}
	return nil
}

func decodeList(s *shape.Shape, data []byte, v reflect.Value) error {
	listType := reflect.TypeFor[[]span]()
	if s.Kind == shape.Array {
		listType = reflect.ArrayOf(v.Len(), listType.Elem()) // so that any further elements are skipped
	}
	list := reflect.New(listType).Elem()
	if err := json.Unmarshal(data, list.Addr().Interface()); err != nil {
		return err
	}
	if s.Kind == shape.Slice {
		v.Set(reflect.MakeSlice(v.Type(), list.Len(), list.Len()))
	}
	for i := range list.Len() {
		if err := decode(s.Elem, list.Index(i).Bytes(), v.Index(i)); err != nil {
			return err
		}
	}
	return nil
}
