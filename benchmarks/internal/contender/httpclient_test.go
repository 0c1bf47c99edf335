package contender

import (
	"bufio"
	"strings"
	"testing"
)

const goodHeader = "HTTP/1.1 200 OK\r\nContent-Length: 4096\r\nVary: Accept-Encoding\r\n\r\n"

func TestReadPageRefusesAnyOtherResponse(t *testing.T) {
	body := string(renderPage(1))
	for want, response := range map[string]string{
		"reading the status":     "",
		"502 Bad Gateway":        "HTTP/1.1 502 Bad Gateway\r\nContent-Length: 4096\r\n\r\n" + body,
		"reading the header":     "HTTP/1.1 200 OK\r\nContent-Len",
		"lacks a Content-Length": "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + body,
		"Content-Length of 4096": "HTTP/1.1 200 OK\r\nContent-Length: 40960\r\n\r\n" + body,
		"ended after 100 of":     goodHeader + body[:100],
		"of another page":        goodHeader + string(renderPage(10)),
	} {
		err := readPage(bufio.NewReader(strings.NewReader(response)), []byte(pageStart(1)))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestReadPageConsumesOneResponseWithoutAllocating(t *testing.T) {
	const runs = 10
	// AllocsPerRun makes one more call, to warm up.
	r := bufio.NewReader(strings.NewReader(strings.Repeat(goodHeader+string(renderPage(1)), runs+1)))
	start := []byte(pageStart(1))
	allocations := testing.AllocsPerRun(runs, func() {
		if err := readPage(r, start); err != nil {
			t.Fatal(err)
		}
	})
	if allocations > 0 || r.Buffered() > 0 {
		t.Errorf("got %v allocations, and %d bytes left over", allocations, r.Buffered())
	}
}
