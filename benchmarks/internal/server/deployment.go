package server

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const slotCount = 16384

// A Deployment is one standalone server, or the primaries of a Cluster.
type Deployment struct {
	Servers []*Server
	Cluster bool

	dir string // for the files that a Cluster's servers must write
}

// StartStandalone returns a deployment of one server.
func (p Program) StartStandalone(ctx context.Context) (*Deployment, error) {
	s, err := p.Start(ctx)
	if err != nil {
		return nil, err
	}
	return &Deployment{Servers: []*Server{s}}, nil
}

// StartCluster returns once a Cluster without replicas serves every slot. That takes
// at least 2 s, for which a new primary refuses to serve.
func (p Program) StartCluster(ctx context.Context, shards int) (_ *Deployment, err error) {
	d := &Deployment{Cluster: true}
	if d.dir, err = os.MkdirTemp("", "tiercache-cluster-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			d.Stop()
		}
	}()
	for i := range shards {
		s, err := p.Start(ctx, "--cluster-enabled", "yes", "--cluster-config-file", filepath.Join(d.dir, strconv.Itoa(i)+".conf"))
		if err != nil {
			return nil, err
		}
		d.Servers = append(d.Servers, s)
		if err := d.join(ctx, i, shards); err != nil {
			return nil, err
		}
	}
	if err := d.awaitSlots(ctx); err != nil {
		return nil, err
	}
	return d, nil
}

// join gives the i-th server its slots. It also introduces it to every earlier server,
// which is quicker than waiting for gossip.
func (d *Deployment) join(ctx context.Context, i, shards int) error {
	pipe := d.Servers[i].Admin.Pipeline()
	pipe.Do(ctx, "CLUSTER", "SET-CONFIG-EPOCH", i+1)
	pipe.ClusterAddSlotsRange(ctx, i*slotCount/shards, (i+1)*slotCount/shards-1)
	for _, other := range d.Servers[:i] {
		host, port, err := net.SplitHostPort(other.Addr)
		if err != nil {
			return err
		}
		pipe.ClusterMeet(ctx, host, port)
	}
	_, err := pipe.Exec(ctx)
	return err
}

func (d *Deployment) awaitSlots(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for _, s := range d.Servers {
		for {
			info, err := s.Admin.ClusterInfo(ctx).Result()
			if err != nil {
				return fmt.Errorf("the Cluster did not form: %w", err)
			}
			if strings.Contains(info, "cluster_state:ok") {
				break
			}
			time.Sleep(20 * time.Millisecond)
		}
	}
	return nil
}

// CPU returns the time that all the servers have used since they started.
func (d *Deployment) CPU(ctx context.Context) (total time.Duration, err error) {
	for _, s := range d.Servers {
		usage, err := s.Usage(ctx)
		if err != nil {
			return 0, err
		}
		total += usage.CPU
	}
	return total, nil
}

// Stop ends the servers and waits for them.
func (d *Deployment) Stop() {
	for _, s := range d.Servers {
		s.Stop()
	}
	if d.Cluster {
		_ = os.RemoveAll(d.dir)
	}
}
