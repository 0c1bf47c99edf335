package codec

import (
	"github.com/tiercache/tiercache/codec/internal/jsonx"
	"github.com/tiercache/tiercache/codec/internal/shape"
)

// JSON returns a codec that uses [encoding/json]. Unlike that package, it stores every
// field of a struct that embeds a marshaler.
//
// Unexported fields are not stored. Times keep their offset but not their
// zone's name. Inside an interface, a number comes back as a float64 and a
// struct as a map. Marshal fails on a number that would be rounded there, and on a
// string that is not UTF-8.
func JSON[V any]() Codec[V] {
	return newChecked[V](encoding{
		format:    shape.JSON,
		encode:    jsonx.Encode,
		decode:    jsonx.Decode,
		mayDiffer: jsonx.MayDiffer,
	})
}
