package codec_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/tiercache/tiercache/codec"
)

func TestStringsOfEveryLengthOutliveTheirEncoding(t *testing.T) {
	var want []string
	for n := range 300 {
		want = append(want, strings.Repeat(string(rune('a'+n%26)), n))
	}
	c := codec.Msgpack[[]string]()
	data, err := c.Marshal(want)
	if err != nil {
		t.Fatal(err)
	}
	got, err := c.Unmarshal(data)
	if clear(data); err != nil || !slices.Equal(got, want) {
		t.Errorf("the strings came back changed, with the error %v", err)
	}
}
