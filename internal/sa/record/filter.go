package record

import "bytes"

// A Layout lists a record's fields in the order of their bits in a Mask. Padding is not listed.
type Layout struct {
	// Size is the record's length, padded to a multiple of 8.
	Size   int
	fields []field
}

type field struct {
	bits int
	rule rule
	// scale is set for a selector, and applies to the field after it.
	scale *Scale
}

// A rule says how a field is compared with the query's.
type rule uint8

const (
	equal        rule = iota
	ignored           // reserved
	partitionKey      // equal but for the membership bit
	text              // equal up to the first NUL
	capabilities      // equal, or on request a superset
	selector
)

// A Filter is a query made ready for comparing with many records.
type Filter struct {
	// A record matches if it agrees with want on the bits in care, and meets the wishes.
	care, want [MaxSize / 8]uint64
	words      int
	wishes     [3]placedWish
}

type placedWish struct {
	offset int
	wish   Wish
	scale  *Scale
}

// Filter prepares a query. With supersets, a record may have more capabilities than the template.
func (l *Layout) Filter(mask Mask, template []byte, supersets bool) Filter {
	var f Filter
	var care [MaxSize]byte
	offset, wishes := 0, 0
	for i, fd := range l.fields {
		start, end := offset, offset+fd.bits
		offset = end
		if mask>>i&1 == 0 {
			continue
		}
		switch fd.rule {
		case ignored:
			continue
		case selector:
			if mask>>i&2 != 0 {
				f.wishes[wishes] = placedWish{start / 8, Wish(template[start/8]), fd.scale}
				wishes++
				mask &^= 2 << i
			}
			continue
		case capabilities:
			if supersets {
				copy(care[start/8:end/8], template[start/8:])
				continue
			}
		case partitionKey:
			start++
		case text:
			if length := bytes.IndexByte(template[start/8:end/8], 0); length >= 0 {
				end = start + 8*(length+1)
			}
		}
		for bit := start; bit < end; bit++ {
			care[bit/8] |= 0x80 >> (bit % 8)
		}
	}
	for i := range l.Size / 8 {
		f.care[i], f.want[i] = be.Uint64(care[8*i:]), be.Uint64(template[8*i:])
		if f.care[i] != 0 {
			f.words = i + 1
		}
	}
	return f
}

// Match reports whether a record has every component of the query.
func (f *Filter) Match(record []byte) bool {
	for i := range f.words {
		if (be.Uint64(record[8*i:])^f.want[i])&f.care[i] != 0 {
			return false
		}
	}
	for _, w := range f.wishes {
		if w.scale != nil && !w.scale.Meets(w.wish, Wish(record[w.offset]).Code()) {
			return false
		}
	}
	return true
}
