package sa

import (
	"hash/maphash"
	"slices"
	"sync"
	"time"

	"github.com/weft-sm/weft/hw/mad"
)

// An answer is kept for at least replayTime, unless maxReplays newer ones push it out.
const (
	replayTime = 5 * time.Second
	maxReplays = 16384
)

type replayKey struct {
	transaction
	key, content uint64
}

var replaySeed = maphash.MakeSeed()

func (q *query) replayKey() replayKey {
	return replayKey{q.id, q.key, maphash.Bytes(replaySeed, q.template)}
}

// replays keeps the recent answers to requests that would not have the same effect twice.
type replays struct {
	mu           sync.Mutex
	newer, older map[replayKey][]byte
}

func (r *replays) keep(key replayKey, rec []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.newer) >= maxReplays {
		r.newer, r.older = nil, r.newer
	}
	if r.newer == nil {
		r.newer = map[replayKey][]byte{}
	}
	r.newer[key] = slices.Clone(rec)
}

func (r *replays) find(key replayKey) []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	if rec := r.newer[key]; rec != nil {
		return rec
	}
	return r.older[key]
}

// age forgets what was kept before the last call.
func (r *replays) age() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.newer, r.older = nil, r.newer
}

// replayable lets a removal succeed again when it is retransmitted because its answer was lost.
// The removal is tried first, so a client that reuses a transaction ID is still obeyed.
func replayable(remove handler) handler {
	return func(q *query) mad.Status {
		key := q.replayKey()
		status := remove(q)
		if status == 0 {
			q.replays.keep(key, q.reply[mad.SAHeaderSize:])
		} else if earlier := q.replays.find(key); earlier != nil {
			q.add(earlier)
			return 0
		}
		return status
	}
}
