package shared

import (
	"bytes"
	"cmp"
	"encoding/json"
	"iter"
	"slices"
)

type key struct{ kind, name string }

type keySet map[key]struct{}

// A record is a value, and who wrote it when. It is never changed.
type record struct {
	Value json.RawMessage `json:"value"`
	By    string          `json:"by"`
	At    int64           `json:"at"`
}

// bytes accepts nil.
func (r *record) bytes() []byte {
	if r == nil {
		return nil
	}
	return r.Value
}

func (r *record) same(other *record) bool {
	return r == other || r != nil && other != nil && r.By == other.By && r.At == other.At
}

// records is a whole copy or, with nil for the records that are deleted, an entry of a journal.
type records struct {
	// Master is who wrote the last entry in etcd.
	Master string `json:"master,omitempty"`
	// Seen holds the time up to which each writer's records are taken into account. That tells a
	// record which a copy has deleted from one that it has never had.
	Seen  map[string]int64              `json:"seen,omitempty"`
	Kinds map[string]map[string]*record `json:"records,omitempty"`
}

func newRecords() *records {
	return &records{Seen: map[string]int64{}, Kinds: map[string]map[string]*record{}}
}

func (c *records) get(k key) *record { return c.Kinds[k.kind][k.name] }

// enter keeps a nil record, as an entry does.
func (c *records) enter(k key, r *record) {
	if c.Kinds[k.kind] == nil {
		c.Kinds[k.kind] = map[string]*record{}
	}
	c.Kinds[k.kind][k.name] = r
}

func (c *records) set(k key, r *record) {
	if r == nil {
		delete(c.Kinds[k.kind], k.name)
	} else {
		c.enter(k, r)
	}
}

func (c *records) keys() iter.Seq[key] {
	return func(yield func(key) bool) {
		for kind, byName := range c.Kinds {
			for name := range byName {
				if !yield(key{kind, name}) {
					return
				}
			}
		}
	}
}

func (c *records) keySet() keySet {
	set := keySet{}
	for k := range c.keys() {
		set[k] = struct{}{}
	}
	return set
}

func (c *records) apply(entry *records) {
	for k := range entry.keys() {
		c.set(k, entry.get(k))
	}
	c.Master = entry.Master
	c.see(entry.Seen)
}

func (c *records) see(seen map[string]int64) {
	for writer, at := range seen {
		c.Seen[writer] = max(c.Seen[writer], at)
	}
}

// extract returns the entry for a copy that lacks some records, and has seen less.
func (c *records) extract(keys iter.Seq[key], seen map[string]int64) *records {
	entry := newRecords()
	for k := range keys {
		entry.enter(k, c.get(k))
	}
	for writer, at := range c.Seen {
		if at > seen[writer] {
			entry.Seen[writer] = at
		}
	}
	return entry
}

// add puts a later entry on top of one.
func (c *records) add(later *records) {
	for k := range later.keys() {
		c.enter(k, later.get(k))
	}
	c.see(later.Seen)
}

func (c *records) encode() []byte {
	line, _ := json.Marshal(c) // every value is JSON already
	return line
}

func decode(line []byte) (*records, error) {
	entry := newRecords()
	return entry, json.Unmarshal(line, entry)
}

// choose returns the record that counts where two copies meet. One that the other copy has seen and
// no longer holds was replaced or deleted there. Of two that were written apart, the later counts.
func choose(a, b *records, k key) *record {
	x, y := a.get(k), b.get(k)
	xIsNew, yIsNew := x != nil && x.At > b.Seen[x.By], y != nil && y.At > a.Seen[y.By]
	switch {
	case x.same(y), xIsNew && !yIsNew:
		return x
	case yIsNew && !xIsNew:
		return y
	case !xIsNew:
		return nil
	case cmp.Or(cmp.Compare(x.At, y.At), bytes.Compare(x.Value, y.Value), cmp.Compare(x.By, y.By)) > 0:
		return x
	}
	return y
}

// namesOf lists in order the names that some keys have of a kind.
func namesOf(keys keySet, kind string) (names []string) {
	for k := range keys {
		if k.kind == kind {
			names = append(names, k.name)
		}
	}
	slices.Sort(names)
	return names
}
