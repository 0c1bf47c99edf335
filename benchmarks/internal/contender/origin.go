package contender

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
)

// PayloadBytes is the size of every Shop as msgpack.
const PayloadBytes = 230

// Shop is the value that every contender caches.
type Shop struct {
	ID      int64
	Version int64
	Name    string
	Street  string
	City    string
	Phone   string
	Rating  float64
	Open    bool
	Labels  []string
}

// A ShopVersion is enough of a Shop to tell whether a read gave the right one.
type ShopVersion struct{ ID, Version int64 }

func (s *Shop) version() ShopVersion { return ShopVersion{s.ID, s.Version} }

// A Key is a shop's number and its name, which is made beforehand so that no
// contender is timed while it formats one.
type Key struct {
	ID   int64
	Name string
}

const keyPrefix = "shop:"

// KeyOf returns the key of a shop. It costs one allocation.
func KeyOf(id int64) Key {
	return Key{id, string(strconv.AppendInt(append(make([]byte, 0, 32), keyPrefix...), id, 10))}
}

// Origin is a database that has every shop and answers at once.
type Origin struct {
	// Delay, if set, runs in each load after the row has been read.
	Delay func(id int64)

	loads    atomic.Int64
	batches  atomic.Int64
	versions []atomic.Int64
}

// NewOrigin returns an origin in which the shops below writable can be written.
func NewOrigin(writable int) *Origin { return &Origin{versions: make([]atomic.Int64, writable)} }

// Loads counts the rows that were read.
func (o *Origin) Loads() int64 { return o.loads.Load() }

// Batches counts the calls that could each read many rows.
func (o *Origin) Batches() int64 { return o.batches.Load() }

// Write commits a change to a shop, and returns its new version.
func (o *Origin) Write(id int64) int64 { return o.versions[id].Add(1) }

func (o *Origin) loadID(ctx context.Context, id int64) (Shop, error) {
	if err := ctx.Err(); err != nil {
		return Shop{}, err
	}
	o.loads.Add(1)
	// Each row has strings of its own, as it would from a database. Shared ones
	// would cost no memory in the caches that keep a value as it was loaded.
	shop := Shop{
		ID:     id,
		Name:   strings.Clone("The Corner Bakery & Coffee Shop"),
		Street: strings.Clone("148 Upper Harbour Rd, Market"),
		City:   strings.Clone("Northbridge-on-Sea, West County"),
		Phone:  strings.Clone("+1 555 010 0148"),
		Rating: 4.6,
		Open:   true,
		Labels: []string{strings.Clone("fresh bakery"), strings.Clone("breakfasts"), strings.Clone("home delivery")},
	}
	if id < int64(len(o.versions)) {
		shop.Version = o.versions[id].Load()
	}
	if o.Delay != nil {
		o.Delay(id)
	}
	return shop, nil
}

func (o *Origin) load(ctx context.Context, name string) (Shop, error) {
	id, err := strconv.ParseInt(strings.TrimPrefix(name, keyPrefix), 10, 64)
	if err != nil {
		return Shop{}, fmt.Errorf("the origin was asked for %q: %w", name, err)
	}
	return o.loadID(ctx, id)
}

func (o *Origin) loadMany(ctx context.Context, names []string) (_ map[string]Shop, err error) {
	o.batches.Add(1)
	shops := make(map[string]Shop, len(names))
	for _, name := range names {
		if shops[name], err = o.load(ctx, name); err != nil {
			return nil, err
		}
	}
	return shops, nil
}
