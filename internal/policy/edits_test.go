package policy_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
)

// A tenancy is a policy kept apart from the parser: the P_Keys of each host, by partition.
type tenancy []map[uint16]uint16

func (m tenancy) edit(random *rand.Rand) {
	for range 1 + random.IntN(30) {
		keys, partition := m[random.IntN(len(m))], uint16(1+random.IntN(60))
		if delete(keys, partition); random.IntN(4) > 0 {
			keys[partition] = partition | uint16(random.IntN(2))<<15
		}
	}
}

func (m tenancy) String() string {
	var b strings.Builder
	b.WriteString("Default=0x7fff : ALL ;\n")
	for host, keys := range m {
		for _, key := range slices.Sorted(maps.Values(keys)) {
			fmt.Fprintf(&b, "%d : H%d=%s ;\n", key, host, [2]string{"limited", "full"}[key>>15])
		}
	}
	return b.String()
}

// doomed picks a share of the requests and responses by their place and block, so that every retry
// meets the same fate. Scattered loss alone never gets past the pipeline. Outage 0 is none.
func doomed(outage uint64, at topology.End, m mad.MAD) bool {
	which := uint64(at.Node)<<48 | uint64(at.Port)<<40 | uint64(m.Method())<<32 | uint64(m.Modifier())
	return outage != 0 && rand.NewPCG(outage, which).Uint64()%5 == 0
}

// watchIndexes looks at a host's table whenever an SMP passes. It fails the test if a key has
// moved, or if a slot has passed to another partition.
func (s *site) watchIndexes(outage *atomic.Uint64) {
	var mu sync.Mutex
	last, owners := map[topology.End][]uint16{}, map[topology.End]*[256]uint16{}
	s.Filter(func(at topology.End, m mad.MAD) bool {
		lost := m.Attr() == mad.AttrPKeyTable && doomed(outage.Load(), at, m)
		if m.Attr() != mad.AttrPKeyTable || !slices.Contains(s.hosts, at) {
			return lost
		}
		mu.Lock()
		defer mu.Unlock()
		if owners[at] == nil {
			owners[at] = new([256]uint16)
		}
		table := s.PKeys(at)
		for slot := range table {
			table[slot] &= 0x7fff
			key, owner := table[slot], &owners[at][slot]
			if was := slices.Index(last[at], key); key != 0 && (was >= 0 && was != slot || *owner != 0 && *owner != key) {
				s.t.Errorf("slot %d of %v: %x became %x", slot, at, last[at], table)
			}
			*owner = max(*owner, key)
		}
		last[at] = table
		return lost
	})
}

func TestRandomEditsUnderLoss(t *testing.T) {
	seeds := uint64(20)
	if testing.Short() {
		seeds = 2
	}
	for seed := range seeds {
		options := sim.Options{Seed: seed, Device: func(_ int32, d *sim.Device) { d.PartitionCap, d.EnforcementCap = 256, 64 }}
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			onSite(t, options, func(t *testing.T, s *site) { editAtRandom(s, rand.New(rand.NewPCG(seed, 0))) })
		})
	}
}

func editAtRandom(s *site, random *rand.Rand) {
	var outage atomic.Uint64
	model := tenancy{{}, {}, {}, {}}
	s.watchIndexes(&outage)
	s.start(model.String())
	for range 6 {
		s.SetConditions(sim.Conditions{Loss: 0.2})
		for range 1 + random.IntN(4) {
			outage.Store(random.Uint64())
			model.edit(random)
			s.write(model.String())
			_ = s.manager.Reload(s.t.Context()) // the next edit may meet a half-written table
		}
		outage.Store(0)
		s.manager.WaitUp()
		for host, keys := range model {
			want := append(slices.Collect(maps.Values(keys)), 0x7fff)
			slices.Sort(want)
			for _, at := range []topology.End{s.hosts[host], s.facing(host)} {
				got := slices.DeleteFunc(s.PKeys(at), func(key uint16) bool { return key == 0 })
				if slices.Sort(got); !slices.Equal(got, want) {
					s.t.Fatalf("%v holds %x, want %x", at, got, want)
				}
			}
			s.wantChecks(host, true, true)
		}
		if s.SetConditions(sim.Conditions{}); random.IntN(3) == 0 {
			s.start(model.String())
		}
	}
}
