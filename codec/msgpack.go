package codec

import (
	"github.com/tiercache/tiercache/codec/internal/pack"
	"github.com/tiercache/tiercache/codec/internal/shape"
)

// Msgpack returns the default codec. It follows the tags and marshaling methods of
// [github.com/vmihailenco/msgpack/v5]. A field without a msgpack tag follows its json
// tag, so one tagged `json:"-"` is not stored.
//
// Times keep their zone. Unexported fields are stored only by a type's own marshaling
// methods. What an interface holds comes back in plain types that read the same as
// JSON: an int as the smallest type that holds it, a struct as a map, a UUID as a string.
func Msgpack[V any]() Codec[V] {
	return newChecked[V](encoding{
		format: shape.Msgpack,
		encode: pack.Encode,
		decode: pack.Decode,
	})
}
