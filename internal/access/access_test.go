package access_test

import (
	"io"
	"strings"
	"testing"

	"github.com/tiercache/tiercache/driver"
	"github.com/tiercache/tiercache/internal/access"
)

// A client is a driver.Conn that implements only Cluster.
type client struct {
	driver.Conn
	cluster bool
}

func (c client) Cluster() bool { return c.cluster }

func TestPermanent(t *testing.T) {
	const moved = driver.ServerError("MOVED 8866 127.0.0.1:7002")
	for name, test := range map[string]struct {
		cluster bool
		err     error
		cure    string // empty if the error is temporary
	}{
		"no error":                      {},
		"no answer":                     {err: io.EOF},
		"a server that is loading":      {err: driver.ServerError("LOADING Redis is loading the dataset in memory")},
		"MOVED, on a standalone client": {err: moved, cure: "use a Cluster client"},
		"MOVED, on a Cluster client":    {cluster: true, err: moved},
		"ASK, on a Cluster client":      {cluster: true, err: driver.ServerError("ASK 8866 127.0.0.1:7002")},
		"NOAUTH, on a Cluster client":   {cluster: true, err: driver.ServerError("NOAUTH Authentication required."), cure: "password"},
	} {
		t.Run(name, func(t *testing.T) {
			err := access.Permanent(client{cluster: test.cluster}, test.err)
			if (err == nil) != (test.cure == "") || err != nil && !strings.Contains(err.Error(), test.cure) {
				t.Errorf("Permanent = %v, want the cure %q", err, test.cure)
			}
		})
	}
}
