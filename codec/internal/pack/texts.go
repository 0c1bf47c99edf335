package pack

import (
	"strings"

	"github.com/tiercache/tiercache/codec/internal/bound"
)

// maxBlockBytes bounds the memory that one short string can keep alive.
const maxBlockBytes = 512

// texts makes a value's strings. The short ones share a few blocks of memory, which takes less time
// and less room than an allocation for each.
type texts struct {
	block strings.Builder
	left  int // the bytes of short strings that are still to come
}

func (t *texts) add(data []byte) string {
	if len(data) == 0 || len(data) > bound.ShortString {
		return string(data)
	}
	if len(data) > t.block.Cap()-t.block.Len() {
		t.block.Reset()
		t.block.Grow(max(min(t.left, maxBlockBytes), len(data)))
	}
	start := t.block.Len()
	t.block.Write(data)
	t.left -= len(data)
	return t.block.String()[start:]
}
