package mkeys

import (
	"cmp"
	"maps"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/subnet"
)

// maxSearched is the most ports for whose keys a search is made. Each wrong key costs a timeout.
const maxSearched = 64

// A Refusal is a port that has not accepted a key.
type Refusal struct {
	// GUID is the port's, or 0 if that is not known.
	GUID uint64
	// Silent means that it gave no answer. Any other has only hidden its key.
	Silent bool
	// Near marks the manager's own port and the one cabled to that, which are no tenant's.
	Near bool
}

// Candidates lists the keys to try on a port. It can keep whatever it is sent, so it gets neither
// another port's own key nor, unless that has been shared anyway, the secret. A key that only a port
// which answers can have is not tried on a silent one, where it would cost a timeout.
func (h *History) Candidates(r Refusal) []uint64 {
	keys := []uint64{h.Scheme.Shared()}
	if r.GUID != 0 {
		var derived []uint64
		for _, secret := range slices.Concat([]hex{hex(h.Scheme.Key)}, h.Secrets) {
			if secret != 0 {
				derived = append(derived, derive(uint64(secret), r.GUID))
			}
		}
		stored := []uint64{uint64(h.Held[hex(r.GUID)])}
		if h.lookup {
			stored = append(stored, h.meant[r.GUID])
		}
		if r.Silent {
			keys = append(keys, slices.DeleteFunc(stored, func(key uint64) bool { return slices.Contains(derived, key) })...)
		} else {
			keys = slices.Concat(keys, stored, derived)
		}
	}
	for _, key := range h.Keys {
		// A stranger may have been away for a whole change of keys, under another master.
		if !r.Silent || r.Near || !h.isSettled() || r.GUID == 0 && slices.Contains(h.Silent, key) {
			keys = append(keys, uint64(key))
		}
	}
	if keys = append(keys, h.foreignKeys().shared...); r.Near {
		keys = append(keys, h.Scheme.Key)
	}
	distinct := keys[:0]
	for _, key := range keys {
		if key != 0 && !slices.Contains(distinct, key) {
			distinct = append(distinct, key)
		}
	}
	return distinct
}

// Beyond returns the GUID of the port that was last known to be cabled to one, or 0.
func (h *History) Beyond(guid uint64, port uint8) uint64 {
	return h.neighbors[statedir.Cabled{GUID: guid, Port: port}].GUID
}

// Foreign returns the key of its own that another manager has given a port, or 0.
func (h *History) Foreign(guid uint64) uint64 { return h.foreignKeys().own[guid] }

// Silences reports whether a port has another manager's key of its own, and tells nothing without it.
func (h *History) Silences(p *subnet.Port) bool {
	return p.Info.MKeyProtection() >= mad.MKeyProtectsReads && p.Info.MKey() != 0 && h.Foreign(p.GUID) == p.Info.MKey()
}

// Searched lists another manager's keys for the ports that a silent one may be, unless they are too many.
// They are about to be replaced, so it matters little who sees them.
func (h *History) Searched(mayBe func(guid uint64) bool) (keys []uint64) {
	own := h.foreignKeys().own
	if len(own) > maxSearched {
		return nil
	}
	for _, guid := range slices.Sorted(maps.Keys(own)) {
		if mayBe(guid) {
			keys = append(keys, own[guid])
		}
	}
	return keys
}

// foreignKeys are the stored keys that were not derived here, and are not the present shared one.
type foreignKeys struct {
	// shared are the few that several ports have, and own those of single ports, by GUID.
	shared []uint64
	own    map[uint64]uint64
}

func (h *History) foreignKeys() *foreignKeys {
	if h.foreign != nil {
		return h.foreign
	}
	own, holders := map[uint64]uint64{}, map[uint64]int{}
	for guid, key := range h.meant {
		held := uint64(h.Held[hex(guid)])
		key = cmp.Or(held, key)
		isDerived := func(secret hex) bool { return derive(uint64(secret), guid) == key }
		if (h.lookup || held != 0) && key != 0 && key != h.Scheme.For(guid) && !slices.ContainsFunc(h.Secrets, isDerived) {
			own[guid] = key
			holders[key]++
		}
	}
	shared := slices.SortedFunc(maps.Keys(holders), func(a, b uint64) int { return cmp.Or(holders[b]-holders[a], cmp.Compare(a, b)) })
	// Among a few, a key that one port has may be the last of one that all had.
	if len(shared) > maxFormer {
		shared = slices.DeleteFunc(shared[:maxFormer], func(key uint64) bool { return holders[key] == 1 })
	}
	maps.DeleteFunc(own, func(_, key uint64) bool { return holders[key] > 1 })
	h.foreign = &foreignKeys{shared, own}
	return h.foreign
}
