package server

import (
	"bytes"
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tiercache/tiercache/benchmarks/internal/pause"
	"github.com/tiercache/tiercache/internal/test/redisproc"
)

// A Link is a network to one server that has a round-trip time and a bandwidth. All its
// connections share the bandwidth.
type Link struct {
	Addr string

	roundTrip      time.Duration
	bytesPerSecond float64

	accepted atomic.Int64
	carried  [2]atomic.Int64 // bytes to the server, and from it

	mu          sync.Mutex   // guards what follows; nothing is called under it
	freeAt      [2]time.Time // when each direction has sent all that it was given
	connections context.Context
	hangUp      context.CancelFunc

	stop  context.CancelFunc
	tasks sync.WaitGroup
}

// NewLink forwards connections to the server until Close.
func (s *Server) NewLink(ctx context.Context, roundTrip time.Duration, bytesPerSecond float64) (*Link, error) {
	listener, err := net.Listen("tcp", redisproc.Addr(0))
	if err != nil {
		return nil, err
	}
	l := &Link{Addr: listener.Addr().String(), roundTrip: roundTrip, bytesPerSecond: bytesPerSecond}
	ctx, l.stop = context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	l.connections, l.hangUp = context.WithCancel(context.Background())
	l.tasks.Go(func() {
		defer l.CloseConnections()
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			l.accepted.Add(1)
			l.mu.Lock()
			life := l.connections
			l.mu.Unlock()
			l.tasks.Go(func() { l.serve(life, client, s.Addr) })
		}
	})
	return l, nil
}

// Accepted returns the number of connections so far.
func (l *Link) Accepted() int64 { return l.accepted.Load() }

// Downloaded returns the number of bytes that the server has sent so far.
func (l *Link) Downloaded() int64 { return l.carried[1].Load() }

// CloseConnections ends the connections made so far.
func (l *Link) CloseConnections() {
	l.mu.Lock()
	hangUp := l.hangUp
	l.connections, l.hangUp = context.WithCancel(context.Background())
	l.mu.Unlock()
	hangUp()
}

// Stall holds up all traffic for d.
func (l *Link) Stall(d time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.freeAt = [2]time.Time{time.Now().Add(d), time.Now().Add(d)}
}

// Close ends every connection.
func (l *Link) Close() {
	l.stop()
	l.tasks.Wait()
}

type packet struct {
	data      []byte
	arrivesAt time.Time
}

func (l *Link) serve(ctx context.Context, client net.Conn, upstream string) {
	defer func() { _ = client.Close() }()
	server, err := net.Dial("tcp", upstream)
	if err != nil {
		return
	}
	defer func() { _ = server.Close() }()
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()

	time.Sleep(l.roundTrip) // TCP's handshake
	for direction, ends := range [2][2]net.Conn{{client, server}, {server, client}} {
		timer, err := pause.NewTimer()
		if err != nil {
			return
		}
		packets := make(chan packet, 32) // about a megabyte, as a socket's buffers would hold
		l.tasks.Go(func() {
			defer close(packets)
			for buf := make([]byte, 32<<10); ; {
				n, err := ends[0].Read(buf)
				if err != nil {
					return
				}
				packets <- packet{bytes.Clone(buf[:n]), l.send(direction, n)}
			}
		})
		l.tasks.Go(func() {
			defer hangUp()
			defer timer.Close()
			for p := range packets {
				timer.Until(p.arrivesAt)
				_, _ = ends[1].Write(p.data) // The reader sees a broken connection.
			}
		})
	}
	<-ctx.Done()
}

// send returns when n bytes that are sent now will arrive.
func (l *Link) send(direction, n int) time.Time {
	l.carried[direction].Add(int64(n))
	l.mu.Lock()
	defer l.mu.Unlock()
	freeAt := &l.freeAt[direction]
	if now := time.Now(); freeAt.Before(now) {
		*freeAt = now
	}
	*freeAt = freeAt.Add(time.Duration(float64(n) / l.bytesPerSecond * float64(time.Second)))
	return freeAt.Add(l.roundTrip / 2)
}
