package fetch

import "sync/atomic"

// minStreak is how many keys in a row L2 must have lacked.
const minStreak = 64

// A missStreak is a time in which L2 has none of the keys that are read, as after a
// start or a flush, or in a flood.
type missStreak struct {
	absent  atomic.Int64 // keys in a row, counted up to about minStreak
	loading atomic.Int64 // batches that are past L2
}

// skipReadInStreak is a fast path. In a streak, a read starts by asking for the lease,
// which saves one round trip of three. That is as safe as reading first: if the key
// does have a value, the script returns that instead of a lease. A read with a batch window does
// not skip, since it would then wait out the window for a value that L2 has.
func (b *batch[K, V]) skipReadInStreak(k *keyRead[K, V]) {
	if k.stage == toRead && b.f.streak.lasts() && b.loader.Exists() && b.loader.Window == 0 && !b.wantsFallback() {
		k.stage = needsLease
	}
}

// lasts is false while no miss is under way, so a streak ends with its traffic.
func (s *missStreak) lasts() bool { return s.absent.Load() >= minStreak && s.loading.Load() > 0 }

// observe writes as seldom as it can, because every read of L2 calls it.
func (s *missStreak) observe(absent bool) {
	switch n := s.absent.Load(); {
	case absent && n < minStreak:
		s.absent.Add(1)
	case !absent && n > 0:
		s.absent.Store(0)
	}
}
