package routing

import (
	"cmp"
	"errors"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/hops"
)

// SavedRoutes is what the file engine installs. Its LIDs are those of the time when it was saved.
type SavedRoutes struct {
	// Tables gives, by switch GUID, the output port for each LID.
	Tables map[uint64][]byte
	// Hops is used if there are no Tables. It gives, by switch GUID and a switch's LID,
	// the hop count through each port, or 255 for none.
	Hops map[uint64]map[uint16][]uint8
	// Owners gives the port GUID that had a LID. A LID that is not here is taken to be unchanged.
	Owners map[uint16]uint64
	// Unknown gives, by switch GUID, the LIDs whose entries the dump lacks, as when it was cut short.
	// They must be empty in Tables. Verify counts the routes that come to one apart from the broken ones.
	Unknown map[uint64][]LIDRange
}

// A LIDRange includes both its ends.
type LIDRange struct{ First, Last uint16 }

func routeFromFile(j *job) (*result, error) {
	j.use(savedOption)
	saved := &j.options.Saved
	switch {
	case len(saved.Tables) > 0:
		return j.loadTables(saved)
	case len(saved.Hops) > 0:
		return j.loadHops(saved)
	}
	j.warn("file: neither tables nor hop counts were given; using minhop")
	routed, err := routeMinHop(j)
	routed.name = "minhop"
	return routed, err
}

// savedLIDs returns, for each LID of today, the one under which it was saved, or 0.
func (j *job) savedLIDs(saved *SavedRoutes) []uint16 {
	owned := make(map[uint64][]uint16, len(saved.Owners))
	for lid, guid := range saved.Owners {
		owned[guid] = append(owned[guid], lid)
	}
	was := make([]uint16, len(j.Owner))
	for _, end := range j.Ends {
		lids := owned[j.Fabric.Port(j.Locate(end)).GUID]
		slices.Sort(lids)
		for offset := range uint16(end.LIDs) {
			if lid := end.LID + offset; len(lids) > 0 {
				was[lid] = lids[int(offset)%len(lids)]
			} else if _, taken := saved.Owners[lid]; !taken {
				was[lid] = lid
			}
		}
	}
	return was
}

// checkSwitches compares the switches in a file with the fabric's.
func checkSwitches[T any](j *job, saved map[uint64]T) error {
	var absent []uint64
	for guid := range saved {
		if j.Find(guid) == graph.None {
			absent = append(absent, guid)
		}
	}
	if len(absent) == len(saved) {
		return errors.New("none of the saved switches is in the fabric")
	}
	j.warnAbsent("saved switch GUID", absent)
	if missing := j.Where(func(s int32) bool { _, found := saved[j.Switches[s].GUID]; return !found }); len(missing) > 0 {
		j.warn("file: nothing was saved for %d switches, such as %s; they forward nothing to others", len(missing), j.Name(missing[0]))
	}
	return nil
}

func (j *job) loadTables(saved *SavedRoutes) (*result, error) {
	if err := checkSwitches(j, saved.Tables); err != nil {
		return nil, err
	}
	was, tables := j.savedLIDs(saved), j.blankRows()
	for s, row := range tables {
		old, ports := saved.Tables[j.Switches[s].GUID], len(j.Fabric.Nodes[j.Switches[s].Node].Ports)
		for lid := range row {
			row[lid] = entryOrNone(old, int(was[lid]))
			if was[lid] == 0 || int(row[lid]) >= ports {
				row[lid] = graph.NoPort
			}
		}
	}
	routed := &result{rows: tables, mayLoop: true}
	if len(saved.Unknown) > 0 {
		gaps := make([][]LIDRange, len(j.Switches))
		for s := range gaps {
			gaps[s] = saved.Unknown[j.Switches[s].GUID]
		}
		routed.unknown = func(s int32, lid int) bool {
			old := cmp.Or(was[lid], mad.MaxUnicastLID) // no table got as far as naming its port
			return slices.ContainsFunc(gaps[s], func(r LIDRange) bool { return r.First <= old && old <= r.Last })
		}
	}
	return routed, nil
}

// loadHops routes as minhop does, but over the ports that have the lowest saved count.
func (j *job) loadHops(saved *SavedRoutes) (*result, error) {
	if err := checkSwitches(j, saved.Hops); err != nil {
		return nil, err
	}
	was := j.savedLIDs(saved)
	choose := func(s int32, choices *hops.Choices) {
		matrix, links := saved.Hops[j.Switches[s].GUID], j.LinksOf(s)
		for i := range links {
			clear(choices.Of(i))
		}
		for to, sw := range j.Switches {
			counts, least := matrix[was[j.Ends[sw.FirstEnd].LID]], uint8(graph.NoPort)
			for _, link := range links {
				least = min(least, entryOrNone(counts, int(link.Port)))
			}
			for i, link := range links {
				if least != graph.NoPort && int32(to) != s && entryOrNone(counts, int(link.Port)) == least {
					hops.Add(choices.Of(i), int32(to))
				}
			}
		}
	}
	routed := j.countLIDsOver(j.search(hops.Rule{}), choose)
	routed.mayLoop = true
	return routed, nil
}

func entryOrNone(entries []byte, i int) uint8 {
	if i < len(entries) {
		return entries[i]
	}
	return graph.NoPort
}
