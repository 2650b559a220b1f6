package sa

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/sa/dump"
	"github.com/weft-sm/weft/internal/sa/groups"
	"github.com/weft-sm/weft/internal/sa/record"
	"github.com/weft-sm/weft/internal/state/statedir"
)

// saveInterval is the least time between two dumps.
const saveInterval = 10 * time.Second

// StandBy notes that another manager is master, which outdates a database that it does not write itself.
func (s *Server) StandBy() {
	s.changing.Lock()
	defer s.changing.Unlock()
	if s.standbySince.IsZero() {
		s.standbySince = time.Now()
	}
}

// restore loads sa_db_file, and reports whether the SA now knows all that hosts had registered.
func (s *Server) restore(p *policy.Policy) bool {
	if info, err := os.Stat(p.Config.SADBFile); err == nil && info.ModTime().Before(s.standbySince) {
		s.Log.Info("the SA database was not loaded, since another manager has run the subnet after it was written")
		return false
	}
	d, err := dump.Read(p.Config.SADBFile)
	if err != nil {
		s.Log.Warn("the SA database was not loaded, so hosts will register again", zap.Error(err))
		return false
	}
	s.restoreAliases(d.Aliases)
	s.restoredPorts = map[uint64]bool{}
	port := func(guid uint64) uint64 { return cmp.Or(s.aliases.owner(guid), guid) }
	configured := standingGroups(p)
	whole := !d.Running && len(d.Groups) > 0 // an empty file is more likely a failed copy
	// Hosts copy a standing group's parameters into the groups that they make, so all are outdated with it.
	if slices.ContainsFunc(d.Groups, func(g groups.Group) bool { return g.Outdated(configured) }) {
		d.Groups, whole = nil, false
	}
	for _, g := range d.Groups {
		for i := range g.Members {
			g.Members[i].Port = port(g.Members[i].GUID)
		}
		whole = s.groups.Restore(g) && whole
	}
	for _, sub := range d.Subscriptions {
		restored := subscription{port: sub.Record.Subscriber().GUID(), inform: *sub.Record.Inform(), address: sub.Address}
		// Trust that another key gave, perhaps the well-known one, must be earned again.
		if sub.Trusted && d.KeyHash == keyHash(p.Config.SAKey) {
			restored.key = p.Config.SAKey
		} else if sub.Trusted && isSecret(p.Config.SAKey) {
			whole = false
		}
		s.restoredPorts[restored.port] = sub.VPort
		whole = s.subscriptions.add(restored, MaxSubscriptionsPerPort) && whole
	}
	s.services.mu.Lock()
	defer s.services.mu.Unlock()
	for _, entry := range d.Services {
		provider, keys := cmp.Or(entry.Provider, port(entry.Record.GID().GUID())), record.PKeys(nil)
		if entry.Provider == 0 && entry.Record.GID().Multicast() {
			// The file does not say whose it is, so it counts as a limited member's.
			provider, keys = 0, record.PKeys{record.Partition(cmp.Or(entry.Record.PKey(), record.DefaultPKey))}
		} else {
			s.restoredPorts[provider] = entry.VPort
		}
		whole = s.services.put(&service{entry.Record, provider, provider, keys, entry.Registered}, MaxServicesPerPort) && whole
	}
	s.Log.Info(fmt.Sprintf("loaded %d groups, %d services and %d subscriptions from %s",
		len(d.Groups), len(d.Services), len(d.Subscriptions), p.Config.SADBFile), zap.Bool("complete", whole))
	return whole
}

func keyHash(key uint64) uint64 {
	sum := sha256.Sum256(be.AppendUint64(nil, key))
	return be.Uint64(sum[:])
}

func (s *Server) restoreAliases(blocks []dump.Aliases) {
	s.aliases.mu.Lock()
	defer s.aliases.mu.Unlock()
	for _, b := range blocks {
		for entry := range guidsPerBlock {
			if guid := be.Uint64(b.GUIDs[8*entry:]); (entry > 0 || b.Block > 0) && s.aliases.owners[guid] == 0 {
				s.aliases.set(blockID{b.Port, b.Block}, entry, guid)
			}
		}
	}
}

// save replaces the dump, if one is wanted. It is final if no request will be answered after it.
func (s *Server) save(final bool) {
	v, d := s.database()
	if d == nil {
		return
	}
	d.Running = !final
	path := filepath.Join(v.config.DumpDirectory(), dump.FileName)
	if err := statedir.Replace(path, d.Encode(), 0o600, filepath.Dir(path)); err != nil {
		s.unsaved.Store(true)
		s.Log.Warn("the SA database was not saved", zap.Error(err))
	}
}

func (s *Server) database() (*view, *dump.Database) {
	s.changing.RLock()
	defer s.changing.RUnlock()
	v := s.view.Load()
	if v == nil || !v.config.SADBDump {
		return nil, nil
	}
	s.unsaved.Store(false)
	d := &dump.Database{Prefix: v.config.SubnetPrefix, KeyHash: keyHash(v.config.SAKey), Groups: s.groups.List()}
	isVPort := func(guid uint64) bool { return v.guests[guid] != nil }
	for _, entry := range s.services.list(func(*service) bool { return true }) {
		d.Services = append(d.Services, dump.Service{Record: entry.record, Registered: entry.registered, Provider: entry.provider, VPort: isVPort(entry.provider)})
	}
	for _, sub := range s.subscriptions.list(func(*subscription) bool { return true }) {
		d.Subscriptions = append(d.Subscriptions, dump.Subscription{Record: v.subscriptionRecord(&sub), Address: sub.address, Trusted: v.isTrusted(sub.key), VPort: isVPort(sub.port)})
	}
	s.aliases.mu.RLock()
	defer s.aliases.mu.RUnlock()
	for _, id := range slices.SortedFunc(maps.Keys(s.aliases.blocks), blockID.compare) {
		d.Aliases = append(d.Aliases, dump.Aliases{Port: id.port, LID: v.lids[id.port], Block: id.number, GUIDs: s.aliases.blocks[id].attribute(id)})
	}
	return v, d
}
