package pkeys

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/weft-sm/weft/internal/policy/partition"
)

type keys = []uint16

func TestArrange(t *testing.T) {
	for name, test := range map[string]struct {
		current         keys
		want            partition.Keys
		capacity, floor int
		result          layout
	}{
		"default first":          {nil, partition.Keys{List: keys{1, 0x7fff}}, 8, 0, layout{table: keys{0x7fff, 1}}},
		"membership in place":    {keys{0xffff, 0, 1}, partition.Keys{List: keys{0x8001, 0x7fff}}, 8, 3, layout{table: keys{0x7fff, 0, 0x8001}}},
		"both keeps the held":    {keys{0xffff}, partition.Keys{List: keys{0x7fff, 0xffff}}, 8, 1, layout{table: keys{0xffff, 0x7fff}}},
		"after the highest ever": {keys{0xffff, 1}, partition.Keys{List: keys{2, 0xffff}}, 8, 4, layout{table: keys{0xffff, 0, 0, 0, 2}}},
		"holes after a reset":    {keys{0xffff, 1, 3}, partition.Keys{List: keys{2, 3, 0xffff}}, 8, 0, layout{table: keys{0xffff, 2, 3}}},
		"reuse when full":        {keys{0xffff, 1, 3}, partition.Keys{List: keys{2, 3, 0xffff}}, 3, 3, layout{table: keys{0xffff, 2, 3}, reused: keys{2}}},
		"holders win":            {keys{0xffff, 3}, partition.Keys{List: keys{1, 2, 3, 0xffff}}, 3, 2, layout{table: keys{0xffff, 3, 1}, leftOut: keys{2}}},
		"indx0":                  {keys{0xffff, 1, 2}, partition.Keys{List: keys{1, 2, 0xffff}, First: 1}, 8, 3, layout{table: keys{1, 0, 2, 0xffff}}},
		"default beats indx0":    {keys{0xffff}, partition.Keys{List: keys{1, 0xffff}, First: 1}, 1, 1, layout{table: keys{0xffff}, leftOut: keys{1}}},
		"duplicates are cleared": {keys{0xffff, 1, 1}, partition.Keys{List: keys{1, 0xffff}}, 8, 3, layout{table: keys{0xffff, 1}}},
	} {
		got := arrange(test.current, test.want, test.capacity, test.floor)
		if diff := cmp.Diff(test.result, got, cmp.AllowUnexported(layout{})); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestArrangeNeverMovesAKeyOrSilentlyReusesASlot(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 0))
	for range 500 {
		capacity, floor := 1+random.IntN(12), 1
		table := keys{0xffff}
		for range 12 {
			want := partition.Keys{List: keys{0xffff}}
			for _, i := range random.Perm(10)[:random.IntN(8)] {
				key := uint16(i + 1)
				want.List = append(want.List, [][]uint16{{key}, {key | partition.Full}, {key, key | partition.Full}}[random.IntN(3)]...)
			}
			l := arrange(table, want, capacity, floor)
			held := slices.DeleteFunc(slices.Clone(l.table), func(key uint16) bool { return key == 0 })
			if !slices.Equal(slices.Sorted(slices.Values(append(held, l.leftOut...))), slices.Sorted(slices.Values(want.List))) ||
				len(l.table) > capacity || len(held) != min(capacity, len(want.List)) {
				t.Fatalf("%x became %+x for %x", table, l, want.List)
			}
			for slot, key := range l.table {
				was := slices.Index(table, key)
				inherited := slot < len(table) && table[slot]&^partition.Full == key&^partition.Full
				if key != 0 && (was >= 0 && was != slot || slot < floor && !inherited && !slices.Contains(l.reused, key)) {
					t.Fatalf("%x became %+x: slot %d", table, l, slot)
				}
			}
			if len(l.reused) > 0 && len(l.table) < capacity && floor < capacity {
				t.Fatalf("%x became %+x with unused slots left", table, l)
			}
			table, floor = l.table, max(floor, len(l.table))
		}
	}
}
