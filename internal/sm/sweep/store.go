package sweep

import (
	"fmt"
	"maps"
	"slices"

	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/policy/mkeys"
	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/sm/lid"
	"github.com/weft-sm/weft/internal/sm/pkeys"
	"github.com/weft-sm/weft/internal/sm/vports"
	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/status"
)

// The names of weft's own files.
const (
	engineFile  = "routing"
	settledFile = "settled"
	keptFile    = "kept-keys"
)

type engineRecord struct {
	Engine string `json:"engine"`
	VLs    int    `json:"vls"`
}

// A settledRecord names the partition policy that every port has confirmed, if there is one.
type settledRecord struct {
	Digest string `json:"digest"`
}

// A Store is the sweeper's part of the state directory and of the shared records. A file that cannot be read or written is a
// standing fault, but never stops the fabric from being managed.
type Store struct {
	dir    *statedir.Dir
	shared *shared.Store
	status *status.Status

	lids     *portRecords[statedir.LIDRange]
	marks    *portRecords[int]
	vports   *portRecords[lid.VirtualEntry]
	reviewed vports.Reviewed
	mkeys    *mkeys.History
	// exposed means that a fault says so of the M_Keys.
	exposed bool
	engine  *engineRecord
	settled settledRecord
	kept    pkeys.Kept
	// unsaved holds the writes that failed, by file, to be tried again.
	unsaved map[string]func() error
	errs    map[string]error
}

// OpenStore reads the stored state. lost is why the shared records are not whole, if they are not.
func OpenStore(dir *statedir.Dir, records *shared.Store, lost error, shown *status.Status) *Store {
	s := &Store{dir: dir, shared: records, status: shown, reviewed: vports.Reviewed{}, unsaved: map[string]func() error{}, errs: map[string]error{}}
	var keysErrs []error
	s.mkeys, keysErrs = mkeys.Load(dir)
	var faults []subnet.Fault
	for _, err := range append(append(keysErrs, importFiles(dir, records)...),
		lost, s.openPortRecords(), load(dir, engineFile, &s.engine), load(dir, settledFile, &s.settled),
		load(dir, keptFile, &s.kept.KeptRecord),
	) {
		if err != nil {
			faults = append(faults, subnet.Fault{Kind: "stored_state", Message: err.Error()})
		}
	}
	if lost != nil { // tenants may be among what is lost
		s.kept.Recompare()
	}
	if len(faults) > 0 {
		shown.SetFaults(status.LostState, faults)
	}
	return s
}

// load leaves v alone unless the whole file could be read.
func load[T any](dir *statedir.Dir, name string, v *T) error {
	var loaded T
	err := dir.Load(name, &loaded)
	if err == nil {
		*v = loaded
	}
	return err
}

// save writes a file, now or at a later flush.
func (s *Store) save(name string, write func() error) error {
	err := write()
	if _, failedBefore := s.unsaved[name]; err == nil && !failedBefore {
		return nil
	}
	if s.unsaved[name], s.errs[name] = write, err; err == nil {
		delete(s.unsaved, name)
		delete(s.errs, name)
	}
	var faults []subnet.Fault
	for _, name := range slices.Sorted(maps.Keys(s.errs)) {
		cause := statedir.Cause(s.errs[name])
		faults = append(faults, subnet.Fault{Kind: "stored_state", Message: fmt.Sprintf("%s cannot be saved in %s: %v", name, s.dir.Path(), cause)})
	}
	s.status.SetFaults("saving state", faults)
	return err
}

// flush tries the failed writes again.
func (s *Store) flush() {
	for _, name := range slices.Sorted(maps.Keys(s.unsaved)) {
		_ = s.save(name, s.unsaved[name]) // it stays a fault
	}
	if s.shared.Condition().Local != nil {
		_ = s.shared.Sync()
	}
}

func (s *Store) isSettled(p *partition.Policy) bool { return s.settled.Digest == p.Digest }

// saveSettled takes nil for no policy.
func (s *Store) saveSettled(p *partition.Policy) {
	var settled settledRecord
	if p != nil && p.FromFile() {
		settled.Digest = p.Digest
	}
	if settled != s.settled {
		s.settled = settled
		_ = s.save(settledFile, func() error { return s.dir.Save(settledFile, s.settled) })
	}
}

// StandBy notes that another manager is master, whose P_Keys this one will keep if it takes over.
func (s *Store) StandBy() {
	s.kept.StandBy()
	s.saveKept()
}

// Recompare notes that another manager may have been.
func (s *Store) Recompare() { s.kept.Recompare() }

// KeepsKeys reports whether any port keeps other P_Keys than the policy's.
func (s *Store) KeepsKeys() bool { return len(s.kept.Differing) > 0 }

func (s *Store) saveKept() {
	if !s.kept.Unsaved {
		return
	}
	s.kept.Unsaved = false
	_ = s.save(keptFile, func() error {
		if len(s.kept.Differing) == 0 {
			return s.dir.Remove(keptFile)
		}
		return s.dir.Save(keptFile, s.kept.KeptRecord)
	})
}

func (s *Store) engineChanged(c *config.Config) bool {
	return s.engine != nil && *s.engine != engineOf(c)
}

func engineOf(c *config.Config) engineRecord {
	if c.RoutingEngine == "" {
		return engineRecord{"auto", c.RoutingVLs}
	}
	return engineRecord{c.RoutingEngine, c.RoutingVLs}
}

func (s *Store) saveEngine(c *config.Config) {
	if s.engine != nil && !s.engineChanged(c) {
		return
	}
	s.engine = new(engineOf(c))
	_ = s.save(engineFile, func() error { return s.dir.Save(engineFile, s.engine) })
}
