// Package status is where the daemon publishes what it knows. Every query of the API, the metrics
// and the tests is answered from here, so none sends a MAD or waits for an actor.
package status

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/policy/nodename"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/history"
	"github.com/weft-sm/weft/internal/telemetry/metrics"
)

// State is the manager's own condition.
type State struct {
	Started  time.Time
	Port     hw.LocalPort
	SM       mad.SMState
	Priority uint8
	// Master is the port GUID of the master, where that is another manager.
	Master uint64
	// Up means that this manager is master and its last sweep left every linked port Active.
	Up bool
	// Routed means that it is master and has installed routes, whatever else is wrong.
	Routed bool
	// Swept is the number of the last sweep that ended.
	Swept uint64
	// Paused means that the operator has turned sweeps off.
	Paused bool
	// Phase is that of the running sweep, or empty.
	Phase string
	// Seen is when the latest snapshot was published.
	Seen time.Time
	// Held and Drained are kept out of routing. Replace the slices; never change them.
	Held    []Hold
	Drained []Place
	// Disabled and Suspects are replaced in the same way.
	Disabled []Disabled
	Suspects []Suspect
}

// A Place is a cable, named by either end's node GUID and port. With port 0 it is a whole switch.
type Place struct {
	GUID uint64 `json:"guid"`
	Port uint8  `json:"port"`
}

// Compare orders places.
func (p Place) Compare(other Place) int {
	return cmp.Or(cmp.Compare(p.GUID, other.GUID), cmp.Compare(p.Port, other.Port))
}

// Covers reports whether a port is the place or lies at it. The zero Place covers all.
func (p Place) Covers(port Place) bool {
	return p.GUID == 0 || p.GUID == port.GUID && (p.Port == 0 || p.Port == port.Port)
}

// A Hold is a cable that routes keep off for its troubles.
type Hold struct {
	Place
	// Reason completes "it", as in "errs".
	Reason string
	Flaps  int
	// Until is when it is used again if it stays clean. It is zero for one that is only degraded.
	Until time.Time
}

// A Status may be used by any goroutine. None of its methods waits for a reader.
type Status struct {
	log     *zap.Logger
	metrics *metrics.Metrics
	history *history.Store
	net     atomic.Pointer[subnet.Subnet]
	policy  atomic.Pointer[policy.Policy]
	// mfts holds the []*subnet.MFTBlock that each switch has confirmed, by node index.
	mfts sync.Map

	mu sync.Mutex
	// changed is closed at the next change. It is nil while nobody waits.
	changed chan struct{}
	state   State
	faults  map[string]map[faultKey]Fault
	// earlier holds the faults that the last daemon left, until the first sweep has ended.
	earlier map[faultKey]Fault
	// seen has the nodes of the last snapshot that showed the fabric, and missing each cable that has gone, by both its ends.
	seen      *subnet.Subnet
	missing   map[Place]Cable
	cabling   storedCabling
	sweeps    sweepLog
	events    []Event
	lastEvent uint64
}

// New returns an empty status, which logs faults and events and times sweeps.
func New(log *zap.Logger, m *metrics.Metrics) *Status {
	return &Status{
		log: log, metrics: m, history: history.New(), state: State{Started: time.Now(), SM: mad.SMDiscovering},
		faults: map[string]map[faultKey]Fault{LostState: {}}, earlier: map[faultKey]Fault{},
		missing: map[Place]Cable{}, cabling: storedCabling{unsaved: map[uint64]bool{}}, sweeps: sweepLog{byKind: map[string][]Sweep{}},
	}
}

// Subnet returns the latest snapshot, or nil until the first discovery ends.
func (s *Status) Subnet() *subnet.Subnet { return s.net.Load() }

// Policy returns the policy last loaded. It is nil until the manager starts.
func (s *Status) Policy() *policy.Policy { return s.policy.Load() }

// SetPolicy replaces the policy that is shown.
func (s *Status) SetPolicy(p *policy.Policy) {
	s.change(func() {
		if old := s.policy.Swap(p); old != nil && old.Config != p.Config {
			s.sweeps.earlierUsage = s.metrics.Usage()
		}
	})
}

// Names returns the node-name map in force.
func (s *Status) Names() nodename.Map {
	if p := s.Policy(); p != nil {
		return p.NodeNames
	}
	return nil
}

// MFT returns the blocks in use that a switch has confirmed.
func (s *Status) MFT(node int32) []*subnet.MFTBlock {
	stored, _ := s.mfts.Load(node)
	blocks, _ := stored.([]*subnet.MFTBlock)
	return blocks
}

// SetMFT records what a switch has confirmed.
func (s *Status) SetMFT(node int32, blocks []*subnet.MFTBlock) { s.mfts.Store(node, blocks) }

// ClearMFTs forgets every multicast table.
func (s *Status) ClearMFTs() { s.mfts.Clear() }

// State returns the manager's condition.
func (s *Status) State() State {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state
}

// Update changes the manager's condition. The function must not call the status.
func (s *Status) Update(edit func(*State)) {
	s.change(func() {
		before := s.state
		edit(&s.state)
		if s.state.SM != before.SM {
			s.addEvent("state", "this manager is now "+s.state.SM.String())
		}
		if s.state.SM == mad.SMStandby {
			clear(s.earlier) // it will not look for them
		}
		if s.state.Up && !before.Up {
			s.addEvent("subnet", "the subnet is up")
		} else if before.Up && !s.state.Up && s.state.SM == mad.SMMaster {
			s.addEvent("subnet", "the subnet is no longer fully up")
		}
	})
}

// Wait returns once done reports true. It asks again after every change to the status.
func (s *Status) Wait(ctx context.Context, done func() bool) error {
	for {
		s.mu.Lock()
		if s.changed == nil {
			s.changed = make(chan struct{})
		}
		changed := s.changed
		s.mu.Unlock()
		if done() {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// change runs edit under the lock, and then wakes those who wait.
func (s *Status) change(edit func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit()
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}
