//go:build guest

package kernel_test

import (
	"os"
	"regexp"
	"slices"
	"strings"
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

func checkOsmtest(t *testing.T, start manager) {
	for _, flow := range []string{"v", "a", "s", "e", "q", "t", "m -M1", "m -M2", "m -M3", "m -M4", "f -s2", "f -s3"} {
		t.Run(flow, func(t *testing.T) {
			r := newRig(t)
			r.bringUp(start, "")
			r.osmtest("c")
			inventory, err := os.ReadFile(r.lab.Dir + "/osmtest.dat")
			r.must(err)
			t.Log(strings.Count(string(inventory), "DEFINE_NODE"), strings.Count(string(inventory), "DEFINE_PORT"), strings.Count(string(inventory), "DEFINE_PATH"))
			r.osmtest(flow)
		})
	}
}

func (r *rig) osmtest(flow string) {
	r.Helper()
	if out := r.run("osmtest -g %s -w 1 -t 1000 -f %s", r.far.guid(), flow); !strings.Contains(out, "PASS") {
		r.Errorf("osmtest -f %s:\n%s", flow, out)
	}
}

func TestVhcaOsmtestPassesUnderOpenSM(t *testing.T) { checkOsmtest(t, openSM) }
func TestVhcaOsmtestPassesUnderWeft(t *testing.T)   { checkOsmtest(t, weft) }
