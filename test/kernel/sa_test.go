//go:build guest

package kernel_test

import (
	"regexp"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var recordStart = regexp.MustCompile(`(?m)^\w+ dump:\n`)

// records returns the records of one of saquery's tables, sorted.
func (r *rig) records(table string) []string {
	r.Helper()
	records := recordStart.Split(r.run("saquery -C %s -t 20000 %s", r.far.name, table), -1)[1:]
	slices.Sort(records)
	return records
}

func TestVhcaSaqueryListsWhatItDoesUnderOpenSM(t *testing.T) {
	r := newRig(t)
	nodes, links := len(r.cabling.Nodes), r.linkedPorts()
	counts := map[string]int{"NR": nodes, "PR": nodes * nodes, "LR": links}
	tables := func() map[string][]string {
		found := map[string][]string{}
		for table, want := range counts {
			if found[table] = r.records(table); len(found[table]) != want {
				t.Errorf("saquery %s lists %d records, want %d", table, len(found[table]), want)
			}
		}
		return found
	}
	reference := r.bringUp(openSM, "")
	want := tables()
	reference.Stop()
	r.bringUp(weft, "")
	if diff := cmp.Diff(want, tables()); diff != "" {
		t.Errorf("-OpenSM +weft:\n%s", diff)
	}
}
