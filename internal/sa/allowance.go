package sa

import (
	"sync"
	"time"
)

// The kernel keeps a table until its receiver acknowledges it, or else for 8 s. These limits
// on the bytes of long answers in a period bound what hosts can make it hold.
const (
	allowancePeriod  = 8 * time.Second
	allowancePerPort = 4 * MaxTableSize
	allowanceInAll   = 32 * MaxTableSize
	longAnswer       = 64 << 10
)

type allowances struct {
	mu    sync.Mutex
	since time.Time
	spent map[account]int
	total int
}

// spend reports whether a port may have an answer of some length now.
func (a *allowances) spend(port account, length int, now time.Time) bool {
	if length < longAnswer {
		return true
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if now.Sub(a.since) >= allowancePeriod {
		a.since, a.spent, a.total = now, map[account]int{}, 0
	}
	if a.spent[port]+length > allowancePerPort || a.total+length > allowanceInAll {
		return false
	}
	a.spent[port], a.total = a.spent[port]+length, a.total+length
	return true
}
