package status

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/subnet"
)

// This file keeps the expected cabling in the shared records, for the next daemon and the next master.

// wirings are named by node GUID. Every switch in the fabric has one.
const wirings = shared.Kind[wiring]("cabling")

// A wiring has the cables whose first end is at a node.
type wiring struct {
	Name  string `json:"name"`
	Host  bool   `json:"host,omitempty"`
	Wires []wire `json:"cables,omitempty"`
}

type wire struct {
	Port     uint8        `json:"port"`
	Peer     statedir.Hex `json:"to"`
	PeerPort uint8        `json:"at"`
	// Name is left out where the peer's own wiring has it.
	Name string    `json:"name,omitempty"`
	Host bool      `json:"host,omitempty"`
	Gone time.Time `json:"gone,omitzero"`
}

type storedCabling struct {
	records *shared.Store
	// foreign means that the records may have what the last snapshot lacks.
	foreign atomic.Bool
	// saving is held, and own is set, while they are written.
	saving sync.Mutex
	own    atomic.Bool
	// unsaved holds the nodes whose wirings have changed. Status.mu guards it.
	unsaved map[uint64]bool
}

// ExpectCabling has the next snapshot compared with the cabling that some records hold.
func (s *Status) ExpectCabling(records *shared.Store) {
	c := &s.cabling
	c.records = records
	c.foreign.Store(wirings.Len(records) > 0)
	wirings.Watch(records, func([]string) {
		if !c.own.Load() {
			c.foreign.Store(true)
		}
	})
}

// recall reads the stored cables. Those that had a link have no Since.
func (c *storedCabling) recall() (cables []Cable) {
	all := map[uint64]wiring{}
	for name, w := range wirings.All(c.records) {
		if guid := new(statedir.Hex); guid.UnmarshalText([]byte(name)) == nil {
			all[uint64(*guid)] = w
		}
	}
	for _, guid := range slices.Sorted(maps.Keys(all)) {
		for _, w := range all[guid].Wires {
			near := CableEnd{Place{guid, w.Port}, all[guid].Name, !all[guid].Host}
			far := CableEnd{Place{uint64(w.Peer), w.PeerPort}, cmp.Or(w.Name, all[uint64(w.Peer)].Name), !w.Host}
			cables = append(cables, Cable{[2]CableEnd{near, far}, w.Gone})
		}
	}
	return cables
}

// adopt takes the stored cables for the last that were seen, and returns those that had a link.
func (s *Status) adopt(cables []Cable) (was []link) {
	clear(s.missing)
	for _, c := range cables {
		if c.Since.IsZero() {
			was = append(was, link{ends: c.Ends, active: true})
		} else {
			s.miss(c)
		}
	}
	return was
}

func (s *Status) rewired(ends [2]CableEnd) {
	for _, e := range ends {
		if e.Switch || e == ends[0] {
			s.cabling.unsaved[e.GUID] = true
		}
	}
}

// SaveCabling notes what has changed in the records, unless it is another manager's to do.
func (s *Status) SaveCabling() {
	c := &s.cabling
	if c.records == nil || c.records.Shared() && s.State().SM != mad.SMMaster {
		return
	}
	c.saving.Lock()
	defer c.saving.Unlock()
	changed := s.unsavedWirings()
	if len(changed) == 0 {
		return
	}
	c.own.Store(true)
	defer c.own.Store(false)
	c.records.Note(func(tx *shared.Tx) {
		for guid, w := range changed {
			if name := statedir.Hex(guid).String(); w == nil {
				wirings.Delete(tx, name)
			} else {
				slices.SortFunc(w.Wires, func(a, b wire) int { return cmp.Compare(a.Port, b.Port) })
				wirings.Put(tx, name, *w)
			}
		}
	})
}

// unsavedWirings has nil for a node of which nothing is expected any longer.
func (s *Status) unsavedWirings() map[uint64]*wiring {
	s.mu.Lock()
	changed, unsaved, seen := map[uint64]*wiring{}, s.cabling.unsaved, s.seen
	if len(unsaved) == 0 {
		s.mu.Unlock()
		return nil
	}
	missing := s.missingCables()
	s.cabling.unsaved = map[uint64]bool{}
	s.mu.Unlock() // a sweep does not wait for the rest
	for guid := range unsaved {
		changed[guid] = nil
	}
	add := func(c Cable) {
		near, far := c.Ends[0], c.Ends[1]
		if far.Switch && c.Since.IsZero() {
			far.Description = ""
		}
		w := cmp.Or(changed[near.GUID], &wiring{Name: near.Description, Host: !near.Switch})
		changed[near.GUID], w.Wires = w, append(w.Wires, wire{near.Port, statedir.Hex(far.GUID), far.Port, far.Description, !far.Switch, c.Since.UTC()})
	}
	for i, n := range seen.All() {
		if !unsaved[n.Info.GUID()] {
			continue
		}
		changed[n.Info.GUID()] = &wiring{Name: n.Description, Host: !n.IsSwitch()}
		for number := range n.Ports {
			if l, ok := linkAt(seen, n, subnet.End{Node: i, Port: uint8(number)}); ok {
				add(Cable{Ends: l.ends})
			}
		}
	}
	for _, c := range missing {
		if unsaved[c.Ends[0].GUID] {
			add(c)
		}
	}
	return changed
}
