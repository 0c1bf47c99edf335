package lock

import (
	"time"

	"github.com/tiercache/tiercache/internal/bus"
)

// pingInterval bounds, with RedisTimeout, how long waiters trust a subscription
// that has fallen silent.
const pingInterval = 2 * time.Second

// listen starts the subscription, unless there is one. Cluster passes messages
// to every node, so any primary will do, and redisKey's has just answered.
func (l *Locks) listen(redisKey string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.listening && l.life.Err() == nil {
		l.listening = true
		l.workers.Go(func() { l.subscribe(redisKey) })
	}
}

// subscribe wakes every queue as the subscription starts, for the releases
// that it has missed, and as it ends, so that a queue starts the next.
func (l *Locks) subscribe(redisKey string) {
	channel := l.client.Family.Channel()
	sub, err := bus.Subscribe(l.life, bus.Config{
		Conn: l.client.Conn, Timeout: l.client.Timeout, Key: redisKey,
		Channel: channel, Deliver: l.released,
		EchoChannel: channel + ":" + l.id, DeliverPrivate: l.released,
	})
	if err != nil {
		l.tellQueues(false, func(q *queue) { q.fail(err) })
		return
	}
	defer sub.Close()
	l.tellQueues(true, (*queue).wake)
	sub.PingEvery(pingInterval) // If what ends it lasts, a queue's next call reports that.
	l.tellQueues(false, (*queue).wake)
}

func (l *Locks) tellQueues(listening bool, tell func(*queue)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.listening = listening
	for _, q := range l.queues {
		tell(q)
	}
}

func (l *Locks) released(redisKey string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if q := l.queues[redisKey]; q != nil {
		q.wake()
	}
}
