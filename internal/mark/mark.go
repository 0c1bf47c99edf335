// Package mark keeps in a context the three things that change how a read or a write is
// made: that it must be fresh, that a loader makes it, or that it is part of a transaction.
// Each of these is a mark.
//
// Looking up a context value costs a tenth as much as an L1 hit, and more in a deep context.
// So the marks share one key, and the lookup is skipped while no context in the process has any.
package mark

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/tiercache/tiercache/internal/transaction"
)

// Marks holds the marks of one context. An unmarked context has the zero value.
type Marks struct {
	// Fresh is set by tier.Fresh.
	Fresh bool
	// Load is the innermost load that is under way, or nil.
	Load *Load
	// Transaction is the innermost transaction, or nil once it and every outer one have ended.
	Transaction *transaction.Transaction
}

// InUpdate reports whether the context is that of Update's callback.
func (m Marks) InUpdate() bool { return m.Load != nil && m.Load.Writes }

type key struct{}

// inUse counts the loads and transactions that are under way. There is no way to tell when a
// context from Fresh is no longer used, so the first call to Fresh adds one for good.
var inUse atomic.Int64

var countFresh = sync.OnceFunc(func() { inUse.Add(1) })

// Any reports whether ctx may have marks. It is cheaper than Of.
func Any(ctx context.Context) bool { return inUse.Load() > 0 && ctx.Value(key{}) != nil }

// Of returns ctx's marks, without a load or a transaction that has ended.
func Of(ctx context.Context) Marks {
	if inUse.Load() == 0 {
		return Marks{}
	}
	found, ok := ctx.Value(key{}).(*Marks)
	if !ok {
		return Marks{}
	}
	marks := *found
	if marks.Load != nil && marks.Load.ended.Load() {
		marks.Load = nil
	}
	if marks.Transaction != nil && marks.Transaction.Ended() {
		marks.Transaction = nil
	}
	return marks
}

// Fresh returns a context whose reads are fresh.
func Fresh(ctx context.Context) context.Context {
	countFresh()
	marks := Of(ctx)
	marks.Fresh = true
	return context.WithValue(ctx, key{}, &marks)
}

// Without returns a context that has no marks. It is for work that ctx's caller does not wait for.
func Without(ctx context.Context) context.Context { return context.WithValue(ctx, key{}, new(Marks)) }

// Transaction returns a context whose reads and writes are part of tx. The caller must call
// done once tx has ended.
func Transaction(ctx context.Context, tx *transaction.Transaction) (_ context.Context, done func()) {
	inUse.Add(1)
	marks := Of(ctx)
	marks.Transaction = tx
	return context.WithValue(ctx, key{}, &marks), func() { inUse.Add(-1) }
}
