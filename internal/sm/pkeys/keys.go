package pkeys

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/subnet"
)

// admits reports whether some keys allow all that one does. A full member's allows what a limited one's does.
func admits(keys []uint16, key uint16) bool {
	return key == 0 || slices.Contains(keys, key) || slices.Contains(keys, key|partition.Full)
}

// excess lists the keys of a table that allow more than some others.
func excess(table, allowed []uint16) (keys []uint16) {
	for _, key := range table {
		if !admits(allowed, key) {
			keys = append(keys, key)
		}
	}
	return keys
}

// reduce returns a table that allows no more than some keys, with all that stay in their slots.
func reduce(table, allowed []uint16) []uint16 {
	reduced := make([]uint16, len(table))
	for slot, key := range table {
		if admits(allowed, key) {
			reduced[slot] = key
		} else if limited := key &^ partition.Full; admits(allowed, limited) {
			reduced[slot] = limited
		}
	}
	return subnet.TrimPKeys(reduced)
}

func sameKeys(a, b []uint16) bool { return len(excess(a, b))+len(excess(b, a)) == 0 }

// listKeys spells keys for a message, up to a length that a log line can bear.
func listKeys(keys []uint16) string {
	const most = 64
	var words []string
	for _, key := range keys {
		if key != 0 {
			words = append(words, fmt.Sprintf("%#04x", key))
		}
	}
	if len(words) > most {
		words = append(words[:most], fmt.Sprintf("and %d more", len(words)-most))
	}
	return cmp.Or(strings.Join(words, " "), "no key")
}

// Foresee returns the keys that a port has under one policy, and those that a reload of another would leave it.
func Foresee(net *subnet.Subnet, m subnet.Member, now, next *partition.Policy) (before, after []uint16) {
	held := net.AsPort(m)
	under := func(p *partition.Policy) []uint16 {
		keys := p.Keys(partition.PortOf(net, m))
		return arrange(held.PKeys, keys, net.PKeyCapOf(m), 0).table
	}
	if !held.PKeysKnown || !next.FromFile() || next.Stale { // keys that were kept at a takeover then stay
		return under(now), under(next)
	}
	return held.PKeys, under(next)
}
