package lid

import (
	"slices"

	"github.com/weft-sm/weft/hw/mad"
)

// A space marks the unicast LIDs that are taken.
type space [mad.MaxUnicastLID + 1]bool

// Legal reports whether a port's LIDs are unicast and aligned to its LMC.
func Legal(first uint16, lmc uint8) bool {
	return first != 0 && first <= mad.MaxUnicastLID && first%(1<<lmc) == 0
}

// take claims the LIDs of one port, if they are legal and free.
func (s *space) take(first uint16, lmc uint8) bool {
	from, count := int(first), 1<<lmc
	if !Legal(first, lmc) || slices.Contains(s[from:from+count], true) {
		return false
	}
	for lid := from; lid < from+count; lid++ {
		s[lid] = true
	}
	return true
}

// mark takes those of some LIDs that are unicast, whether or not they are free.
func (s *space) mark(first uint16, last int) {
	for lid := int(first); lid <= min(last, mad.MaxUnicastLID) && first != 0; lid++ {
		s[lid] = true
	}
}

// reserve takes the LIDs in a book.
func (s *space) reserve(book Book) {
	for _, r := range book {
		s.mark(r.First, int(r.Last))
	}
}

// fill gives each port the lowest free LIDs below limit, and returns those that got none.
func (s *space) fill(ports []*claimant, limit int) (unserved []*claimant) {
	var next [8]int // by LMC: nothing lower is free
	for _, c := range ports {
		count, at := 1<<c.lmc, &next[c.lmc]
		for c.lid = 0; c.lid == 0 && *at+count <= limit; *at += count {
			if s.take(uint16(*at), c.lmc) {
				c.lid = uint16(*at)
			}
		}
		if c.lid == 0 {
			unserved = append(unserved, c)
		}
	}
	return unserved
}
