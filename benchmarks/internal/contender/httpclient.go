package contender

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"net"
	"time"
)

// HTTPConnections is the number of connections that a client keeps to its server.
const HTTPConnections = 64

// responseTimeout is generous, since the machine may be starved of CPU.
const responseTimeout = time.Minute

// browserRequest is the format of a request, given its path.
const browserRequest = "GET %s HTTP/1.1\r\n" +
	"Host: shop.example\r\n" +
	"User-Agent: Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0\r\n" +
	"Accept: text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8\r\n" +
	"Accept-Language: en-US,en;q=0.5\r\n" +
	"Accept-Encoding: gzip, deflate, br, zstd\r\n" +
	"Referer: https://shop.example/\r\n" +
	"Connection: keep-alive\r\n" +
	"Upgrade-Insecure-Requests: 1\r\n" +
	"Sec-Fetch-Dest: document\r\n" +
	"Sec-Fetch-Mode: navigate\r\n" +
	"Sec-Fetch-Site: same-origin\r\n" +
	"\r\n"

// An httpClient reads a site's pages over keep-alive connections. It shares the
// cores with the server, so it sends prewritten bytes and allocates nothing.
// net/http's client would cost as much as a server, and hide their differences.
type httpClient struct {
	requests []pageRequest // by shop
	conns    []*httpConn
	idle     chan *httpConn
}

type pageRequest struct {
	text      []byte
	wantStart []byte
}

type httpConn struct {
	net.Conn
	reader *bufio.Reader
}

func dialSite(ctx context.Context, addr string, shops int) (*httpClient, error) {
	c := &httpClient{requests: make([]pageRequest, shops), idle: make(chan *httpConn, HTTPConnections)}
	for id := range c.requests {
		c.requests[id] = pageRequest{fmt.Appendf(nil, browserRequest, pagePath(id)), []byte(pageStart(id))}
	}
	var dialer net.Dialer
	for range HTTPConnections {
		raw, err := dialer.DialContext(ctx, "tcp", addr)
		if err != nil {
			c.close()
			return nil, err
		}
		// One read can take in a whole response.
		conn := &httpConn{raw, bufio.NewReaderSize(raw, 2*pageBytes)}
		c.conns = append(c.conns, conn)
		c.idle <- conn
	}
	return c, nil
}

// close also ends the requests that are under way.
func (c *httpClient) close() {
	for _, conn := range c.conns {
		_ = conn.Close()
	}
}

// get fails unless the server answers with the shop's page. It leaves the context
// unwatched, because watching would allocate. To cancel it, call close.
func (c *httpClient) get(_ context.Context, key Key) (ShopVersion, error) {
	conn := <-c.idle
	defer func() { c.idle <- conn }()
	if err := conn.roundTrip(c.requests[key.ID]); err != nil {
		_ = conn.Close() // What is left of this response must not pass for the next.
		return ShopVersion{}, fmt.Errorf("GET %s: %w", pagePath(int(key.ID)), err)
	}
	return ShopVersion{ID: key.ID}, nil
}

func (c *httpConn) roundTrip(r pageRequest) error {
	if err := c.SetDeadline(time.Now().Add(responseTimeout)); err != nil {
		return err
	}
	if _, err := c.Write(r.text); err != nil {
		return err
	}
	return readPage(c.reader, r.wantStart)
}

// readPage consumes one response, and checks its status, its length and the start
// of its body.
func readPage(r *bufio.Reader, wantStart []byte) error {
	status, err := r.ReadSlice('\n')
	if err != nil {
		return fmt.Errorf("reading the status: %w", err)
	}
	if !bytes.HasPrefix(status, []byte("HTTP/1.1 200 ")) {
		return fmt.Errorf("the status is %q", bytes.TrimSpace(status))
	}
	if err := readHeader(r); err != nil {
		return err
	}
	body, err := r.Peek(pageBytes)
	if err != nil {
		return fmt.Errorf("the body ended after %d of %d bytes: %w", len(body), pageBytes, err)
	}
	if !bytes.HasPrefix(body, wantStart) {
		return fmt.Errorf("the body is of another page: it starts with %q", body[:len(wantStart)])
	}
	_, err = r.Discard(pageBytes)
	return err
}

// readHeader consumes the header fields, and fails unless they announce a page's length.
func readHeader(r *bufio.Reader) error {
	var announced bool
	for {
		line, err := r.ReadSlice('\n')
		if err != nil {
			return fmt.Errorf("reading the header: %w", err)
		}
		if string(line) == "\r\n" {
			break
		}
		if length, ok := bytes.CutPrefix(line, []byte("Content-Length:")); ok {
			announced = string(bytes.TrimSpace(length)) == contentLength
		}
	}
	if !announced {
		return fmt.Errorf("the header lacks a Content-Length of %d", pageBytes)
	}
	return nil
}
