package lock

import "time"

// SetEntryTTL must be called before the first wait.
func (l *Locks) SetEntryTTL(ttl time.Duration) { l.entryTTL = ttl }

// Queued returns how many of the key's waiters have a ticket.
func (l *Locks) Queued(key string) (n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if q := l.queues[l.client.Family.Key(key)]; q != nil {
		for _, w := range q.waiters {
			if w.ticket != newWaiter {
				n++
			}
		}
	}
	return n
}
