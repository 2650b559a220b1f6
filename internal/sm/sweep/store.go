package sweep

import (
	"fmt"
	"maps"
	"slices"

	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/sm/discovery"
	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/status"
)

// maxFormerMKeys bounds the keys that are tried on a port that does not answer.
const maxFormerMKeys = 4

// The names of weft's own files.
const (
	engineFile  = "routing"
	mkeysFile   = "former-mkeys"
	settledFile = "settled"
)

type engineRecord struct {
	Engine string `json:"engine"`
	VLs    int    `json:"vls"`
}

type mkeysRecord struct {
	Keys []statedir.Hex `json:"keys"`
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

	lids   *portRecords[statedir.LIDRange]
	marks  *portRecords[int]
	mkeys  map[uint64]uint64
	former []uint64
	// distinct caches a few of the values in mkeys.
	distinct []uint64
	engine   *engineRecord
	settled  settledRecord
	// unsaved holds the writes that failed, by file, to be tried again.
	unsaved map[string]func() error
	errs    map[string]error
}

// OpenStore reads the stored state. lost is why the shared records are not whole, if they are not.
func OpenStore(dir *statedir.Dir, records *shared.Store, lost error, b *status.Status) *Store {
	s := &Store{dir: dir, shared: records, status: b, unsaved: map[string]func() error{}, errs: map[string]error{}}
	var keysErr error
	s.mkeys, keysErr = dir.LoadMKeys()
	var former mkeysRecord
	var faults []subnet.Fault
	for _, err := range append(importFiles(dir, records),
		lost, s.openPortRecords(), keysErr, load(dir, mkeysFile, &former), load(dir, engineFile, &s.engine), load(dir, settledFile, &s.settled),
	) {
		if err != nil {
			faults = append(faults, subnet.Fault{Kind: "stored_state", Message: err.Error()})
		}
	}
	if len(faults) > 0 {
		b.SetFaults(status.LostState, faults)
	}
	for _, key := range former.Keys {
		s.former = append(s.former, uint64(key))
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

// keysToTry returns the M_Keys that ports may hold.
func (s *Store) keysToTry(c *config.Config) discovery.Keys {
	keys := discovery.Keys{Likely: c.MKey}
	if !c.MKeyLookup {
		return keys
	}
	keys.Stored = s.mkeys
	for _, key := range s.former {
		keys.Former = withKey(keys.Former, key, c.MKey)
	}
	if s.distinct == nil {
		s.distinct = []uint64{}
		for _, key := range slices.Sorted(maps.Values(s.mkeys)) {
			s.distinct = withKey(s.distinct, key, 0)
		}
	}
	for _, key := range s.distinct {
		keys.Former = withKey(keys.Former, key, c.MKey)
	}
	return keys
}

// withKey adds a key to a short list, unless it is there, zero or the excepted one.
func withKey(keys []uint64, key, except uint64) []uint64 {
	if key == 0 || key == except || len(keys) == maxFormerMKeys || slices.Contains(keys, key) {
		return keys
	}
	return append(keys, key)
}

// saveMKeys stores the key that the ports are about to get, with those that they hold meanwhile.
// It returns false if that fails: a key that is set but not stored could lock the manager out.
func (s *Store) saveMKeys(net *subnet.Subnet, want uint64) bool {
	if want == 0 && len(s.mkeys)+len(s.former) == 0 {
		return true
	}
	former := slices.Clone(s.former)
	for _, p := range net.EndPorts() {
		former = withKey(former, p.Info.MKey(), want)
		s.mkeys[p.GUID] = want
	}
	s.former, s.distinct = former, nil
	return s.save("guid2mkey", func() error {
		if err := s.writeFormerMKeys(); err != nil {
			return err
		}
		return s.dir.SaveMKeys(s.mkeys)
	}) == nil
}

// forgetFormerMKeys is for when every port present has the configured key.
// The keys of absent ports are still in guid2mkey.
func (s *Store) forgetFormerMKeys() {
	if len(s.former) > 0 {
		s.former = nil
		_ = s.save(mkeysFile, s.writeFormerMKeys)
	}
}

func (s *Store) writeFormerMKeys() error {
	keys := make([]statedir.Hex, len(s.former))
	for i, key := range s.former {
		keys[i] = statedir.Hex(key)
	}
	return s.dir.Save(mkeysFile, mkeysRecord{keys})
}
