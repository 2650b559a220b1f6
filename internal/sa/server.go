// Package sa is the subnet administrator, which answers hosts' questions about the fabric and keeps
// their groups, services and subscriptions.
//
// Offer queues a request, and a worker answers it from the last snapshot that was published. Whatever
// is left to do afterwards, such as Reports, the SA's actor fetches when it is woken.
package sa

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/policy/cores"
	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/sa/groups"
	"github.com/weft-sm/weft/internal/sa/record"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/metrics"
)

// A Port is the part of a transport that the SA uses.
type Port interface {
	Send([]hw.Packet) error
	LocalPort() hw.LocalPort
}

// Options connect a Server to the rest of the daemon. The functions are called on any goroutine,
// and must neither wait nor call the server.
type Options struct {
	Port    Port
	Log     *zap.Logger
	Metrics *metrics.SA
	// Managers lists the subnet managers that are known, this one included.
	Managers func() []mad.SMInfo
	// MFT returns the blocks in use that a switch has confirmed.
	MFT func(node int32) []*subnet.MFTBlock
	// Wake asks for SendReports, WriteAliases and ReadTables to be called.
	Wake func()
	// GroupsChanged says that the multicast tables may be out of date.
	GroupsChanged func()
	// Go runs work in the background: it must return before the work begins, or beside it.
	// The work never waits for other work. Nil means a goroutine each.
	Go func(work func())
}

// A Server is one subnet administrator. It is silent from its start until TakeOver.
type Server struct {
	Options
	maxMessage int

	master      atomic.Bool
	view        atomic.Pointer[view]
	quick, slow *queue
	// maxWait is how long a request may wait, or 0 for ever.
	maxWait atomic.Int64
	// running is shared by the background work that has begun, and guards closed.
	running sync.RWMutex
	closed  bool

	// changing is shared by the requests that change something, and held alone while the view is
	// replaced. So nothing is admitted on the word of a view whose successor has cleaned up.
	changing sync.RWMutex
	// The fields down to configured, which is what the groups were last given, are guarded by changing too.
	hasServed    bool
	standbySince time.Time
	// restoredPorts holds, until the first view, the ports with restored services or subscriptions, and whether each was virtual.
	restoredPorts map[uint64]bool
	configured    struct {
		settings groups.Settings
		config   *config.Config
		groups   []partition.Group
		warnings map[string]bool
	}

	groups        *groups.Registry
	services      services
	subscriptions subscriptions
	aliases       aliases
	reports       reports
	readings      readings
	replays       replays
	allowances    allowances

	unsaved, saving atomic.Bool
	// Only Tick uses these.
	lastAged, lastSaved time.Time
}

// New returns a server that has no goroutine until it has a request.
func New(o Options) *Server {
	if o.Go == nil {
		o.Go = func(work func()) { go work() }
	}
	s := &Server{Options: o, maxMessage: o.Port.LocalPort().MaxMessage}
	start := func(q *queue) { s.background(func() { s.work(q) }) }
	s.quick, s.slow = newQueue(quickTurn, start), newQueue(1, start)
	s.groups = groups.NewRegistry(groups.Events{
		Group: func(group *record.Member, exists, forLimited bool) {
			trap := uint16(record.TrapGroupDeleted)
			if exists {
				trap = record.TrapGroupCreated
			}
			s.announce(trap, *group.MGID(), event{partition: group.PKey(), forLimited: forLimited})
		},
		Changed: func() {
			s.unsaved.Store(true)
			o.GroupsChanged()
		},
	})
	s.Resign()
	return s
}

// background has work done later, unless the server has been closed by then.
func (s *Server) background(work func()) {
	s.Go(func() {
		s.running.RLock()
		defer s.running.RUnlock()
		if !s.closed {
			work()
		}
	})
}

// Groups returns the multicast groups.
func (s *Server) Groups() *groups.Registry { return s.groups }

// TakeOver begins a term as master. Requests now wait for the first snapshot. The first term
// loads sa_db_file, and reports whether that restored everything, so that hosts need not register again.
func (s *Server) TakeOver(p *policy.Policy) (restored bool) {
	s.Resign()
	s.changing.Lock()
	defer s.changing.Unlock()
	s.master.Store(true)
	s.unsaved.Store(true)
	first := !s.hasServed
	s.hasServed = true
	return first && p.Config.SADBFile != "" && s.restore(p)
}

// Resign falls silent and forgets what hosts have registered, which the next master will relearn.
func (s *Server) Resign() {
	s.changing.Lock()
	defer s.changing.Unlock()
	s.master.Store(false)
	s.view.Store(nil)
	s.setWorkers(0)
	s.configured.config, s.configured.warnings, s.restoredPorts = nil, nil, nil
	s.groups.Clear()
	s.services.clear()
	s.subscriptions.clear()
	s.aliases.clear()
	s.reports.clear()
	s.readings.removeIf(func(*reading) bool { return true })
}

// Publish replaces the view, in time that depends mostly on what has changed. Only the caller of
// TakeOver and Resign calls it, and outside a term as master it does nothing.
func (s *Server) Publish(net *subnet.Subnet, p *policy.Policy) {
	if !s.master.Load() {
		return
	}
	old := s.view.Load()
	v, change := newView(net, p, old)
	s.startBottlenecks(v, old)
	settings := v.groupSettings()
	s.changing.Lock()
	defer s.changing.Unlock()
	s.view.Store(v)
	s.followPorts(v, old, change) // first, so that a group whose members have all left takes new parameters
	s.configureGroups(v, settings)
	s.aliases.review(v, old)
	s.maxWait.Store(int64(v.config.MaxMsgFIFOTimeout))
	s.setWorkers(cmp.Or(v.config.SAWorkers, cores.Count()))
	s.Wake()
}

func (s *Server) setWorkers(count int) {
	s.quick.setWorkers(count)
	s.slow.setWorkers((count + 1) / 2)
}

func (s *Server) configureGroups(v *view, settings groups.Settings) {
	c := &s.configured
	if c.settings == settings && c.config == v.config && slices.Equal(c.groups, v.Policy.Partitions.Groups) {
		return
	}
	warned := c.warnings
	c.settings, c.config, c.groups, c.warnings = settings, v.config, v.Policy.Partitions.Groups, map[string]bool{}
	for _, warning := range s.groups.Configure(settings, standingGroups(v.Policy)) {
		if c.warnings[warning] = true; !warned[warning] {
			s.Log.Warn(warning)
		}
	}
}

// followPorts announces the ports that came and went, and ends what they may no longer have.
func (s *Server) followPorts(v, old *view, c change) {
	gone := map[uint64]bool{} // whether each loses its services and subscriptions
	if old == nil {
		for _, port := range s.groups.Ports() { // restored ones
			if v.byGUID(port) == nil {
				s.groups.SetPKeys(port, nil)
			}
		}
		for port, wasGuest := range s.restoredPorts {
			if e := v.byGUID(port); e == nil || e.isGuest() != wasGuest {
				gone[port] = wasGuest || v.config.DropEventSubscriptions
			}
		}
		s.restoredPorts = nil
	}
	for _, e := range c.before {
		if hasLeft(&e, v.byGUID(e.guid)) {
			gone[e.guid] = e.isGuest() || v.config.DropEventSubscriptions
			s.groups.SetPKeys(e.guid, nil)
			s.announce(record.TrapPortDown, v.gid(e.guid), event{subjects: []*endpoint{new(e)}})
		}
	}
	for _, e := range c.after {
		var before endpoint
		if _, left := gone[e.guid]; !left && old != nil && old.byGUID(e.guid) != nil {
			before = *old.byGUID(e.guid)
		} else if v.isStarting(&e) { // the database may have what it registered before it went down
			gone[e.guid] = true
			s.groups.SetPKeys(e.guid, nil)
		}
		owner := s.aliases.revoke(e.guid)
		if owner != 0 {
			s.groups.ExpelAlias(owner, e.guid)
			s.unsaved.Store(true)
		}
		if e.keys != nil && !slices.Equal(e.keys, before.keys) {
			s.groups.SetPKeys(e.guid, e.keys)
		}
		if e.host != before.host {
			s.groups.SetHost(e.guid, e.host)
		}
		if old != nil && e.inService && !before.inService {
			s.announce(record.TrapPortUp, v.gid(e.guid), event{subjects: []*endpoint{new(e)}})
		}
	}
	maps.DeleteFunc(gone, func(_ uint64, loses bool) bool { return !loses })
	if len(gone) > 0 {
		s.unsaved.Store(true)
		s.services.removeIf(func(entry *service) bool { return gone[entry.provider] })
		for port := range gone {
			s.subscriptions.removeIf(port, func(subscription) bool { return true })
		}
	}
}

// TickInterval is how often Tick is to be called.
const TickInterval = time.Second

// Tick does what only time asks for. One goroutine calls it.
func (s *Server) Tick() {
	if s.SendReports() > 0 {
		s.Wake() // so that the caller sets its timer, should it have lost it
	}
	now := time.Now()
	if now.Sub(s.lastAged) >= replayTime {
		s.lastAged = now
		s.replays.age()
		s.services.removeIf(func(entry *service) bool { return entry.expired(now) })
	}
	v := s.view.Load()
	if v != nil && v.config.SADBDump && now.Sub(s.lastSaved) >= saveInterval && s.unsaved.Load() && s.saving.CompareAndSwap(false, true) {
		s.lastSaved = now
		s.background(func() {
			defer s.saving.Store(false)
			s.save(false)
		})
	}
}

// Close waits for the work that has begun, and makes the last dump. Nothing but Offer may be called after it.
func (s *Server) Close() {
	s.master.Store(false)
	s.setWorkers(0)
	s.running.Lock()
	defer s.running.Unlock()
	s.closed = true
	s.save(true)
}
