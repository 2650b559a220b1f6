// Package board is where the daemon publishes what it knows. Every query of the API, the metrics
// and the tests is answered from here, so none sends a MAD or waits for an actor.
package board

import (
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
	"github.com/weft-sm/weft/internal/telemetry/metrics"
	"github.com/weft-sm/weft/routing"
)

// A View is a fabric and what governs it. Nothing in it changes once it is published.
type View struct {
	// Subnet is nil until the first discovery ends.
	Subnet *subnet.Subnet
	// Policy is nil only until the first view is published.
	Policy *policy.Policy
	// Plan is nil until the fabric has been routed. Only its methods that work for ever may be used.
	Plan *routing.Plan
}

// Names returns the node-name map in force.
func (v *View) Names() nodename.Map {
	if v.Policy == nil {
		return nil
	}
	return v.Policy.NodeNames
}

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
	// Paused means that the operator has turned sweeps off.
	Paused bool
	// Phase is that of the running sweep, or empty.
	Phase string
	// Held and Drained are kept out of routing. Replace the slices; never change them.
	Held    []Hold
	Drained []Place
}

// A Place is a cable, named by either end's node GUID and port. With port 0 it is a whole switch.
type Place struct {
	GUID uint64
	Port uint8
}

// A Hold is a cable that flapped.
type Hold struct {
	Place
	Flaps int
	Until time.Time
}

// A Board may be used by any goroutine. None of its methods waits for a reader.
type Board struct {
	log     *zap.Logger
	metrics *metrics.Metrics
	view    atomic.Pointer[View]

	mu sync.Mutex
	// changed is closed at the next change. It is nil while nobody waits.
	changed chan struct{}
	state   State
	faults  map[string]map[faultKey]Fault
	missing map[Place]Cable
	sweeps  sweepLog
	events  eventLog
}

// New returns an empty board, which logs faults and events and times sweeps.
func New(log *zap.Logger, m *metrics.Metrics) *Board {
	b := &Board{
		log: log, metrics: m, state: State{Started: time.Now(), SM: mad.SMDiscovering},
		faults: map[string]map[faultKey]Fault{}, missing: map[Place]Cable{},
	}
	b.view.Store(&View{})
	return b
}

// View returns the latest view, and takes no lock.
func (b *Board) View() *View { return b.view.Load() }

// Publish replaces the view, and records the cables that came and went since the last one.
func (b *Board) Publish(v View) {
	b.change(func() { b.compare(b.view.Swap(&v).Subnet, v.Subnet) })
}

// State returns the manager's condition.
func (b *Board) State() State {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.state
}

// Update changes the manager's condition. The function must not call the board.
func (b *Board) Update(edit func(*State)) {
	b.change(func() {
		before := b.state
		edit(&b.state)
		if b.state.SM != before.SM {
			b.events.add("state", "this manager is now "+b.state.SM.String())
		}
		if b.state.Up && !before.Up {
			b.events.add("subnet", "the subnet is up")
		} else if before.Up && !b.state.Up && b.state.SM == mad.SMMaster {
			b.events.add("subnet", "the subnet is no longer fully up")
		}
	})
}

// Wait returns once done reports true. It asks again after every change to the board.
func (b *Board) Wait(ctx context.Context, done func() bool) error {
	for {
		b.mu.Lock()
		if b.changed == nil {
			b.changed = make(chan struct{})
		}
		changed := b.changed
		b.mu.Unlock()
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
func (b *Board) change(edit func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	edit()
	if b.changed != nil {
		close(b.changed)
		b.changed = nil
	}
}
