package routefiles

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/text/plain"
	"github.com/weft-sm/weft/internal/text/textfile"
	"github.com/weft-sm/weft/routing"
)

// maxNamedGaps bounds the warnings about tables that are incomplete.
const maxNamedGaps = 20

// A tablesReader reads forwarding tables as OpenSM, dump_fts and ibroute print them.
// Text between the tables, such as a terminal's prompts, is skipped.
type tablesReader struct {
	dumpReader
	row    []byte
	tables []*table
	// counts is set once a table has ended with a count, or begun as those do that have one. Every one must then.
	counts bool
	// partial means that gaps will be tolerated, so a first table may be suspected of one.
	partial bool
	gaps    []gap
}

// A table is what is known of one switch's section, besides its entries.
type table struct {
	guid uint64
	// end is its last line, and last the highest LID that it lists.
	end  textfile.Position
	last uint16
	// fdbs marks the form of opensm.fdbs, which has no count but lists the highest LID in every table.
	fdbs, counted bool
	// stray is a line that is no entry. It is an error unless the table was broken off there.
	stray error
}

// A gap is a part of a switch's table that a dump lacks.
type gap struct {
	routing.LIDRange
	guid uint64
	at   textfile.Position
}

func (g gap) describe(name string) error {
	if g.Last == mad.MaxUnicastLID {
		return g.at.Errorf("the file is cut short in the table of %s, before LID %#04x", name, g.First)
	}
	return g.at.Errorf("LIDs %#04x to %#04x of %s could not be read, and what is printed for them is not its table", g.First, g.Last, name)
}

// ReadTables reads forwarding tables, and refuses any that is incomplete.
func ReadTables(paths ...string) (routing.SavedRoutes, error) {
	r, err := readTables(paths, false)
	if err != nil {
		return routing.SavedRoutes{}, err
	}
	if len(r.gaps) > 0 {
		return routing.SavedRoutes{}, r.gaps[0].describe(fmt.Sprintf("switch %#016x", r.gaps[0].guid))
	}
	return r.SavedRoutes, nil
}

// ReadPartialTables reads a fabric's tables as far as they go, and names those that are incomplete or missing.
func ReadPartialTables(f *topology.Fabric, paths ...string) (saved routing.SavedRoutes, named []string, err error) {
	r, err := readTables(paths, true)
	if err != nil {
		return saved, nil, err
	}
	names, missing := map[uint64]string{}, []uint64{}
	for _, node := range f.Nodes {
		if node.Type == mad.Switch {
			names[node.GUID] = fmt.Sprintf("switch %#016x (%s)", node.GUID, plain.Text(node.Description))
			if _, found := r.Tables[node.GUID]; !found {
				missing = append(missing, node.GUID)
			}
		}
	}
	if len(missing) == len(names) {
		return saved, nil, fmt.Errorf("%s: none of its switches is in the topology", strings.Join(paths, ", "))
	}
	r.Unknown = map[uint64][]routing.LIDRange{}
	for _, g := range r.gaps {
		if row := r.Tables[g.guid]; names[g.guid] != "" {
			for lid := int(g.First); lid <= int(g.Last) && lid < len(row); lid++ {
				row[lid] = mad.NoRoute
			}
			r.Unknown[g.guid], named = append(r.Unknown[g.guid], g.LIDRange), append(named, g.describe(names[g.guid]).Error())
		}
	}
	for _, guid := range missing {
		r.Tables[guid], r.Unknown[guid] = nil, []routing.LIDRange{{First: 0, Last: mad.MaxUnicastLID}}
		named = append(named, "there is no table for "+names[guid])
	}
	if more := len(named) - maxNamedGaps; more > 1 {
		named = append(named[:maxNamedGaps], fmt.Sprintf("%d more tables, or parts of them, are missing", more))
	}
	return r.SavedRoutes, named, nil
}

func readTables(paths []string, partial bool) (*tablesReader, error) {
	r := &tablesReader{partial: partial}
	r.Tables, r.Owners = map[uint64][]byte{}, map[uint16]uint64{}
	for _, path := range paths {
		before := len(r.tables)
		if _, err := scan(path, r.readLine); err != nil {
			return nil, err
		}
		r.endTable()
		if len(r.tables) == before {
			return nil, fmt.Errorf(`%s: no table begins with "Unicast lids" or "dump_ucast_routes:"`, path)
		}
	}
	top := uint16(0)
	for _, t := range r.tables {
		top = max(top, t.last)
	}
	for i, t := range r.tables {
		endsFile := i+1 == len(r.tables) || r.tables[i+1].end.File != t.end.File
		if t.fdbs && endsFile && (t.last < top || len(r.tables) == 1) || !t.fdbs && r.expectsCounts() && !t.counted {
			r.gaps = append(r.gaps, gap{routing.LIDRange{First: t.last + 1, Last: mad.MaxUnicastLID}, t.guid, t.end})
		} else if t.stray != nil && !t.fdbs {
			return nil, t.stray
		}
	}
	return r, nil
}

func (r *tablesReader) expectsCounts() bool { return r.counts || r.partial && len(r.tables) == 1 }

var (
	// dump_fts goes on after such a failure, and prints whatever its buffer held.
	unreadBlock = regexp.MustCompile(`^SubnGet\(LFT\) failed .* Node GUID (0x\w+) .* AM (0x\w+)$`)
	toolMessage = regexp.MustCompile(`^(?:ibwarn:|ibpanic:|\S+: iberror:|SubnGet\(|DR path |PLFT_NUM|\S+\.c:\d+;)`)
	// whole is the part of a line without an end that cannot have been cut: a count, or a LID and all digits of its port.
	whole = regexp.MustCompile(`.*dumped$|^0[xX]\w+[\s:]+(?:\d{3}|UNREACHABLE)(?:.*: ')?`)
)

func (r *tablesReader) readLine(line textfile.Line) error {
	if line.Unended && (r.expectsCounts() || len(r.tables) > 0 && r.tables[0].fdbs) {
		if line.Text = whole.FindString(line.Text); line.Text == "" {
			return nil
		}
	}
	first, rest := textfile.FirstWord(line.Text)
	isEntry := strings.HasPrefix(first, "0x") || strings.HasPrefix(first, "0X")
	var open *table
	if r.guid != 0 {
		open = r.tables[len(r.tables)-1]
	}
	switch {
	case isEntry && open != nil && open.stray != nil:
		return fmt.Errorf("the table was interrupted: %w", open.stray)
	case isEntry:
		return r.readEntry(line.Position, first, rest)
	case strings.EqualFold(first, "Unicast"):
		return r.beginTable(line, "guid", false)
	case strings.HasSuffix(first, "dump_ucast_routes:"):
		return r.beginTable(line, "Switch", true)
	case strings.EqualFold(first, "Multicast"):
		return errors.New("these are multicast tables; dump the unicast ones, without -M")
	case toolMessage.MatchString(line.Text):
		return r.readMessage(line)
	case open == nil:
	case strings.HasSuffix(line.Text, "dumped"):
		open.counted, r.counts = true, true
		r.endTable()
	case strings.EqualFold(first, "Lid") || strings.EqualFold(first, "Port"):
		r.counts = r.counts || strings.Contains(rest, "Destination")
	default:
		open.stray = cmp.Or(open.stray, line.Errorf("%s is not a LID such as 0x0001", textfile.Quote(first)))
	}
	return nil
}

func (r *tablesReader) readMessage(line textfile.Line) error {
	m := unreadBlock.FindStringSubmatch(line.Text)
	if m == nil {
		return nil
	}
	guid, err := textfile.Number(m[1], 0, 1<<64-1)
	block, bad := textfile.Number(m[2], 0, mad.MaxUnicastLID/mad.LFTBlockSize)
	first := uint16(block * mad.LFTBlockSize)
	lids := routing.LIDRange{First: first, Last: first + mad.LFTBlockSize - 1}
	if n := len(r.gaps) - 1; n >= 0 && r.gaps[n].guid == guid && r.gaps[n].Last+1 == first {
		r.gaps[n].Last = lids.Last
	} else {
		r.gaps = append(r.gaps, gap{lids, guid, line.Position})
	}
	return cmp.Or(err, bad, r.spend(mad.LFTBlockSize))
}

func (r *tablesReader) beginTable(line textfile.Line, beforeGUID string, fdbs bool) (err error) {
	const overhead = 256
	r.endTable()
	if r.guid, err = guidAfter(line.Text, beforeGUID); err != nil || r.guid == 0 {
		return errors.Join(errors.New("the heading lacks the switch's GUID"), err)
	}
	if _, twice := r.Tables[r.guid]; twice {
		return fmt.Errorf("a second table for switch %#016x", r.guid)
	}
	r.Tables[r.guid], r.tables = nil, append(r.tables, &table{guid: r.guid, end: line.Position, fdbs: fdbs})
	return r.spend(overhead)
}

func (r *tablesReader) endTable() {
	if r.guid != 0 {
		r.Tables[r.guid] = bytes.Clone(r.row)
	}
	r.guid, r.row = 0, r.row[:0]
}

func (r *tablesReader) readEntry(at textfile.Position, lidWord, rest string) error {
	lid, err := r.readLID(lidWord, rest)
	if err != nil {
		return err
	}
	t := r.tables[len(r.tables)-1]
	t.end, t.last = at, max(t.last, lid)
	portWord, after := textfile.FirstWord(rest)
	if t.fdbs && portWord == ":" {
		if portWord, _ = textfile.FirstWord(after); portWord == "UNREACHABLE" {
			return nil
		}
	}
	port, err := strconv.ParseUint(portWord, 10, 8)
	if err != nil {
		return fmt.Errorf("%s is not a port from 0 to 255", textfile.Quote(portWord))
	}
	if more := int(lid) + 1 - len(r.row); more > 0 {
		if err := r.spend(more); err != nil {
			return err
		}
		for range more {
			r.row = append(r.row, mad.NoRoute)
		}
	}
	if old := r.row[lid]; old != mad.NoRoute && old != byte(port) {
		return fmt.Errorf("an earlier line sends LID %#04x to port %d", lid, old)
	}
	r.row[lid] = byte(port)
	return nil
}
