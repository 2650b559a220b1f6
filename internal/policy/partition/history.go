package partition

import (
	"maps"
	"slices"
	"strings"

	"github.com/weft-sm/weft/internal/text/textfile"
)

// History is what one partition file leaves to the next, across restarts too.
type History struct {
	// Generated holds the keys that were chosen for partitions without one, by name.
	Generated map[string]uint16 `json:"generated,omitempty"`
	// Narrowing holds, by key, how many of a partition's definitions it takes to reach the last one
	// that makes a full member limited again.
	Narrowing map[uint16]int `json:"narrowing,omitempty"`
	// LastKey is that of the file's last definition, and LastCount the number of definitions with it.
	LastKey   uint16 `json:"last_key,omitempty"`
	LastCount int    `json:"last_count,omitempty"`
	// Closed means that the file ended with a ";", so that its writer can be expected to put one there.
	Closed bool `json:"closed,omitempty"`
}

// checkEnd refuses a last definition without its ";" if that may have lost part of a member. OpenSM
// never asks for the ";", so one that ends with a whole line is taken.
func (b *builder) checkEnd(definitions []*definition, last textfile.Line) error {
	d := definitions[len(definitions)-1]
	if !d.unfinished {
		b.History.Closed = b.fromFile
		return nil
	}
	if slices.ContainsFunc(d.members, func(m member) bool { return m.membership != limited }) {
		b.unfinished = d.at
	}
	// This one says no more than having no file does.
	isOpenRule := len(definitions) == 1 && d.key == DefaultKey && strings.HasSuffix(last.Text, "=full")
	if last.Unended && !isOpenRule || strings.HasSuffix(last.Text, ",") || strings.HasSuffix(last.Text, "ALL") && d.membership != limited {
		return last.Errorf(`the definition that begins on line %d has no ";", so the file may be cut short`, d.at.Line)
	}
	b.warnings.Add(last.Position, `the last definition has no ";"; check that the file is whole`)
	return nil
}

// recordShape notes where the file would grant more if it were cut. A GUID is taken for an adapter's or a virtual port's.
func (b *builder) recordShape(definitions []*definition) {
	type grant struct {
		key  uint16
		guid uint64
	}
	const hosts = adapters | virtualPorts
	byGUID, byKeyword, anyNamed := map[grant]bool{}, map[uint16]keyword{}, map[uint16]bool{}
	b.finished, b.History.Narrowing = map[uint16]int{}, map[uint16]int{}
	for _, d := range definitions {
		if !d.unfinished {
			b.finished[d.key]++
		}
		for _, m := range d.members {
			named := m.guid != 0 || m.keyword == managerPort
			switch {
			case m.membership != limited && named:
				byGUID[grant{d.key, m.guid}], anyNamed[d.key] = true, true
			case m.membership != limited:
				byKeyword[d.key] |= m.keyword
			case named && (byGUID[grant{d.key, m.guid}] || byKeyword[d.key]&hosts != 0),
				m.keyword&byKeyword[d.key] != 0, m.keyword&hosts != 0 && anyNamed[d.key]:
				b.History.Narrowing[d.key] = b.finished[d.key]
			}
		}
		b.History.LastKey, b.History.LastCount = d.key, b.finished[d.key]
		if d.unfinished {
			b.History.LastCount++
		}
	}
}

// Follows refuses a file that may have been cut before members that would be limited. One that stops short
// of an earlier file's cannot be told from one whose last definitions were deleted, so that takes a confirmation.
//
// Three cuts cannot be noticed: one just before a limiting definition that the earlier file did not have there; the same
// before one that limits a switch or router by its GUID; and one at the end of a line, if there is no earlier file or
// it had no last ";" either.
func (p *Policy) Follows(earlier History) error {
	if earlier.Closed && p.unfinished.Line != 0 {
		return p.unfinished.Errorf(`this definition has no ";", so the file may be cut short`)
	}
	if p.finished[earlier.LastKey] >= earlier.LastCount {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(earlier.Narrowing)) {
		each := p.Find(key)
		if lost := earlier.Narrowing[key] - p.finished[key]; lost > 0 && each != nil && each.At.Line != 0 {
			return each.At.Errorf(`a definition that made full members of %s limited is gone or has no ";", so the file may be cut short; `+
				`to confirm the change, put "%#04x : ;" in place of each definition of this partition that you removed`, textfile.Quote(each.Name), key)
		}
	}
	return nil
}
