package control

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/state/shared"
)

// This file passes the latest changes on through etcd, so that the audit trail outlasts its manager's host.

const (
	// sharedChanges are named by their time and their number.
	sharedChanges    = shared.Kind[api.Change]("trail")
	maxSharedChanges = 4096
	// maxSharedText bounds what a change says, as one with thousands of GUIDs would. Its own manager has it all.
	maxSharedText = 400
	// sharingRest has a stream of changes cost etcd few writes more.
	sharingRest = 250 * time.Millisecond
)

// An outbox holds the changes that have ended, until they are shared.
type outbox struct {
	mu      sync.Mutex
	changes []api.Change
	filled  chan struct{}
}

func (s *Server) share(c api.Change) {
	if !s.Shared.Shared() {
		return
	}
	s.outbox.mu.Lock()
	s.outbox.changes = append(s.outbox.changes, c)
	s.outbox.mu.Unlock()
	select {
	case s.outbox.filled <- struct{}{}:
	default:
	}
}

func (s *Server) shareChanges() {
	defer s.emptyOutbox()
	for {
		select {
		case <-s.outbox.filled:
			s.emptyOutbox()
		case <-s.ctx.Done():
			return
		}
		select {
		case <-time.After(sharingRest):
		case <-s.ctx.Done():
		}
	}
}

func (s *Server) emptyOutbox() {
	s.outbox.mu.Lock()
	changes := s.outbox.changes
	s.outbox.changes = nil
	s.outbox.mu.Unlock()
	if len(changes) == 0 {
		return
	}
	host, _ := os.Hostname()
	manager := fmt.Sprintf("%s (%v)", host, api.GUID(s.Status.State().Port.GUID))
	s.Shared.Note(func(tx *shared.Tx) {
		for _, c := range changes {
			c.Manager, c.What, c.Message = manager, shorten(c.What), shorten(c.Message)
			sharedChanges.Put(tx, fmt.Sprintf("%019d %d", c.Time.UnixNano(), c.Number), c)
		}
		if excess := sharedChanges.Len(tx) - maxSharedChanges; excess > 0 {
			for _, name := range sharedChanges.Names(tx)[:excess] {
				sharedChanges.Delete(tx, name)
			}
		}
	})
}

func shorten(text string) string {
	if len(text) <= maxSharedText {
		return text
	}
	return strings.ToValidUTF8(text[:maxSharedText], "") + "..."
}

// withSharedChanges merges the changes that this manager's own trail lacks into the last of that trail.
func (s *Server) withSharedChanges(own []api.Change, last int, keep func(api.Change) bool) []api.Change {
	known := map[[2]uint64]bool{}
	identity := func(c api.Change) [2]uint64 { return [2]uint64{c.Number, uint64(c.Time.UnixNano())} }
	for _, c := range own {
		known[identity(c)] = true
	}
	all := own
	for _, c := range sharedChanges.All(s.Shared) {
		if !known[identity(c)] && keep(c) {
			all = append(all, c)
		}
	}
	if len(all) > len(own) {
		slices.SortStableFunc(all, func(a, b api.Change) int { return a.Time.Compare(b.Time) })
	}
	return all[max(len(all)-last, 0):]
}
