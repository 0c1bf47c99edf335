package httpcache

import (
	"bufio"
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"strconv"
	"strings"

	"github.com/tiercache/tiercache/adapters/httpcache/internal/field"
)

// A handling is what a bufferedWriter does with the handler's writes.
type handling uint8

const (
	holdBack handling = iota + 1 // keep a copy, and send nothing until a flush
	passOn                       // send them, and keep no copy
	discard                      // the client is to get another response
)

// A bufferedWriter holds a response back from the client until send is called, or the handler flushes.
// It keeps a copy even after that. If the response turns out too large or broken, the writer gives up
// the copy, and from then on passes everything through.
//
// It has Flush and Hijack even if the underlying writer does not. Without them, an
// [http.ResponseController] would unwrap it and bypass the buffer.
type bufferedWriter struct {
	http.ResponseWriter
	ctx   context.Context // the request's
	limit int             // the most bytes to keep

	// onStatus is called once, when the status and the header are final.
	onStatus func(status int) handling
	// onFlush, if set, is called once if a flush sends the start of a response that is being kept.
	onFlush func()
	// onGiveUp, if set, is called once if no whole copy will be kept.
	onGiveUp func()
	// beforeSend is called once, before the status and the header go to the client.
	// It returns the status to send. If that is not the handler's, the body is
	// dropped.
	beforeSend func(status int) int

	handling       handling // zero until there is a status
	status         int
	header         http.Header // as it was when the status was written
	body           []byte
	sent, dropBody bool
	sentWithHeader int // bytes of the body
}

func (w *bufferedWriter) WriteHeader(status int) {
	switch {
	case w.handling == discard:
	case w.status == 0 && !w.sent && (status >= http.StatusOK || status == http.StatusSwitchingProtocols):
		w.status, w.header = status, w.Header().Clone()
		length, _ := strconv.Atoi(w.header.Get("Content-Length"))
		if w.handling = w.onStatus(status); w.handling == passOn || w.handling == holdBack && length > w.limit {
			w.handling = holdBack // so that giveUp has something to do
			w.giveUp()
		}
	case w.handling == holdBack && status >= http.StatusBadRequest && status != w.status:
		// The status can no longer change, but an error shows that the handler failed part way.
		w.giveUp()
	case w.sent || status < http.StatusOK:
		w.ResponseWriter.WriteHeader(status)
	}
}

// implyStatus writes 200 if the handler has written no status, as net/http does.
func (w *bufferedWriter) implyStatus() {
	if w.status == 0 && !w.sent {
		w.WriteHeader(http.StatusOK)
	}
}

func (w *bufferedWriter) Write(p []byte) (int, error) {
	w.implyStatus()
	if w.handling == holdBack && len(w.body)+len(p) > w.limit {
		w.giveUp()
	}
	if w.handling == holdBack {
		w.body = append(w.body, p...)
	}
	if !w.sent || w.dropBody {
		return len(p), nil
	}
	n, err := w.ResponseWriter.Write(p)
	if err != nil { // the handler is likely to stop here
		w.giveUp()
	}
	return n, err
}

// ReadFrom lets the kernel send a file that is passing through. For a 304 it does
// not read the file at all.
func (w *bufferedWriter) ReadFrom(src io.Reader) (int64, error) {
	switch {
	case w.handling != passOn:
		n, err := io.Copy(struct{ io.Writer }{w}, src)
		if err != nil {
			w.giveUp()
		}
		return n, err
	case w.dropBody:
		return 0, nil
	}
	return io.Copy(w.ResponseWriter, src)
}

func (w *bufferedWriter) Flush() { _ = w.FlushError() }

func (w *bufferedWriter) FlushError() error {
	if w.implyStatus(); w.handling == discard {
		return nil
	}
	if !w.sent && w.onFlush != nil {
		w.onFlush()
	}
	w.send()
	err := http.NewResponseController(w.ResponseWriter).Flush()
	if err != nil && !errors.Is(err, http.ErrNotSupported) {
		w.giveUp()
	}
	return err
}

func (w *bufferedWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	if w.handling == discard {
		return nil, nil, http.ErrNotSupported
	}
	if w.status != 0 {
		w.giveUp()
	}
	conn, rw, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err == nil && !w.sent {
		w.sent, w.handling = true, holdBack
		w.giveUp()
		w.beforeSend(http.StatusSwitchingProtocols)
	}
	return conn, rw, err
}

// CloseNotify is for frameworks that still assume that every writer has it.
func (w *bufferedWriter) CloseNotify() <-chan bool {
	gone := make(chan bool, 1)
	context.AfterFunc(w.ctx, func() { gone <- true })
	return gone
}

func (w *bufferedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// isWhole reports whether status, header and body hold the handler's entire
// response. Call it after the handler has returned.
func (w *bufferedWriter) isWhole() bool {
	for name := range w.Header() {
		if isTrailer(name) {
			return false
		}
	}
	return w.handling == holdBack
}

// sniffed returns the part of a whole body from which net/http would detect its type.
func (w *bufferedWriter) sniffed(body []byte) []byte {
	if w.sent {
		return body[:w.sentWithHeader]
	}
	return body
}

// giveUp sends what is held back, and stops keeping a copy.
func (w *bufferedWriter) giveUp() {
	if w.handling != holdBack {
		return
	}
	if w.handling = passOn; w.onGiveUp != nil {
		w.onGiveUp()
	}
	w.send()
	w.body = nil
}

// send writes what is held back to the client. Later calls do nothing.
func (w *bufferedWriter) send() {
	if w.implyStatus(); w.sent {
		return
	}
	w.sent, w.sentWithHeader = true, len(w.body)

	h := w.Header()
	latest := maps.Clone(h)
	w.restoreHeader()
	status := w.beforeSend(w.status)
	w.ResponseWriter.WriteHeader(status)
	for name := range field.Members(w.header["Trailer"]) {
		name = http.CanonicalHeaderKey(name)
		h[name] = latest[name]
	}

	if w.dropBody = status != w.status; !w.dropBody && len(w.body) > 0 {
		_, _ = w.ResponseWriter.Write(w.body) // if this fails, so does the handler's next write
	}
}

// restoreHeader takes back the fields that the handler has set after the status, unless they are trailers.
func (w *bufferedWriter) restoreHeader() {
	h := w.Header()
	maps.DeleteFunc(h, func(name string, _ []string) bool { return !isTrailer(name) })
	maps.Copy(h, w.header)
}

func isTrailer(name string) bool { return strings.HasPrefix(name, http.TrailerPrefix) }
