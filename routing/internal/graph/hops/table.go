// Package hops finds the shortest legal paths between all switches, 64 destinations to a machine word.
package hops

import (
	"iter"
	"math/bits"

	"github.com/weft-sm/weft/routing/internal/graph"
)

// A Rule says which paths are legal and how long they are. The zero Rule allows every path.
type Rule struct {
	// Rank gives each switch its own number. A link goes up if it leads to a lower
	// number, and no path goes up after going down.
	Rank []int32
	// DownFirst makes a switch take a path that only goes down, however long it is.
	// Ranks with several roots need that to connect all the pairs that they can.
	DownFirst bool
	// Weight gives each link a length of at least 1. Nil means 1 for all.
	Weight []uint8
}

// Unreachable is the distance to a switch to which no legal path leads.
const Unreachable = -1

// A digit holds one hexadecimal digit of 64 numbers, a bit plane to a word.
type digit struct{ b0, b1, b2, b3 uint64 }

const (
	maxDigits = 4
	maxValue  = 1<<(4*maxDigits) - 1
)

// A part holds, by switch, the distances to one batch of destinations. One worker writes it alone.
type part struct {
	// digits holds the distance plus one, or 0 where there is no path. Most fabrics need only the first.
	digits [][][batchWords]digit
	// descending marks the destinations towards which a switch only goes down.
	// A packet may come down to the switch for these alone.
	descending [][batchWords]uint64
	longest    int
}

// A Table holds the distances under one rule. The zero Table is ready for Compute, which reuses its arrays.
type Table struct {
	g        *graph.Graph
	rule     Rule
	parts    []part
	searches []search
}

// Reserve returns a table whose arrays for a number of switches are in memory already.
func Reserve(switches int) *Table {
	t := &Table{parts: make([]part, (switches+batchSize-1)/batchSize)}
	for i := range t.parts {
		p := &t.parts[i]
		p.digits, p.descending = [][][batchWords]digit{make([][batchWords]digit, switches)}, make([][batchWords]uint64, switches)
		clear(p.digits[0]) // which maps the pages
		clear(p.descending)
	}
	return t
}

// Rule returns the rule of the last Compute.
func (t *Table) Rule() Rule { return t.rule }

// Words is the length of a set of destination switches.
func (t *Table) Words() int { return len(t.parts) * batchWords }

// Hops returns the length of the shortest legal path, or Unreachable.
func (t *Table) Hops(from, to int32) int {
	bit, value := uint(to&63), 0
	for i, digits := range t.parts[to/batchSize].digits {
		d := &digits[from][to>>6&(batchWords-1)]
		value |= int(d.b0>>bit&1|d.b1>>bit&1<<1|d.b2>>bit&1<<2|d.b3>>bit&1<<3) << (4 * i)
	}
	return value - 1
}

// Longest is the greatest distance between two switches.
func (t *Table) Longest() (longest int) {
	for i := range t.parts {
		longest = max(longest, t.parts[i].longest)
	}
	return longest
}

// Descending yields the switches that only go down towards one.
func (t *Table) Descending(to int32) iter.Seq[int] {
	return func(yield func(int) bool) {
		sets := t.parts[to/batchSize].descending
		for s := range sets {
			if sets[s][to>>6&(batchWords-1)]>>(to&63)&1 != 0 && !yield(s) {
				return
			}
		}
	}
}

// Reaches reports whether legal paths lead from a switch to every one of a set.
func (t *Table) Reaches(from int32, set []uint64) bool {
	for w, want := range set {
		for _, digits := range t.parts[w/batchWords].digits {
			d := &digits[from][w%batchWords]
			want &^= d.b0 | d.b1 | d.b2 | d.b3
		}
		if want != 0 {
			return false
		}
	}
	return true
}

// Leads reports whether a link begins a shortest legal path to a switch.
func (t *Table) Leads(link, to int32) bool {
	l := &t.g.Links[link]
	rest := t.Hops(l.To, to)
	return rest != Unreachable && rest+t.weight(link) == t.Hops(l.From, to) && t.Permits(link, to)
}

// Permits reports whether the rule lets packets for a switch use a link, given where they go next.
func (t *Table) Permits(link, to int32) bool {
	switch l := &t.g.Links[link]; {
	case t.rule.Rank == nil:
		return true
	case t.goesUp(l):
		return !t.descends(l.From, to)
	default:
		return t.descends(l.To, to)
	}
}

func (t *Table) goesUp(l *graph.Link) bool {
	return t.rule.Rank == nil || t.rule.Rank[l.To] < t.rule.Rank[l.From]
}

func (t *Table) descends(s, to int32) bool {
	return t.parts[to/batchSize].descending[s][to>>6&(batchWords-1)]>>(to&63)&1 != 0
}

func (t *Table) weight(link int32) int {
	if t.rule.Weight == nil {
		return 1
	}
	return int(t.rule.Weight[link])
}

// Has reports whether a set holds a switch.
func Has(set []uint64, s int32) bool { return set[s>>6]>>(s&63)&1 != 0 }

// Add puts a switch into a set.
func Add(set []uint64, s int32) { set[s>>6] |= 1 << (s & 63) }

// Lowest returns the first switch in word w of a set.
func Lowest(w int, word uint64) int32 { return int32(w<<6 + bits.TrailingZeros64(word)) }

// sized returns a slice of n elements with any contents, on the old array if that is large enough.
func sized[T any](old []T, n int) []T {
	if cap(old) < n {
		return make([]T, n)
	}
	return old[:n]
}
