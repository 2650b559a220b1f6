package routefiles

import (
	"bufio"
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/testkit/lab"
	"github.com/weft-sm/weft/routing"
	"github.com/weft-sm/weft/routing/lft"
)

func need(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fabricOf(t *testing.T, spec string, lmc uint8) *topology.Fabric {
	t.Helper()
	f, err := topology.Generate(spec)
	need(t, err)
	need(t, f.AssignLIDs(lmc))
	return f
}

func planFor(t *testing.T, f *topology.Fabric, options routing.Options, engine string) *routing.Plan {
	t.Helper()
	options.Engines = []string{engine, "no_fallback"}
	router, err := routing.NewRouter(options)
	need(t, err)
	plan, err := router.Plan(f)
	need(t, err)
	return plan
}

func dumped(t *testing.T, f *topology.Fabric, plan *routing.Plan) (dir string) {
	t.Helper()
	dir = t.TempDir()
	_, err := WriteDumps(dir, f, plan.Tables(), plan, func(*bufio.Writer) {})
	need(t, err)
	return dir
}

func loaded(t *testing.T, f *topology.Fabric, path string) *routing.Plan {
	t.Helper()
	saved, err := ReadTables(path)
	need(t, err)
	return planFor(t, f, routing.Options{Saved: saved}, "file")
}

func TestSavedTablesFollowTheirPortsToNewLIDs(t *testing.T) {
	f := fabricOf(t, "fattree3:4", 1)
	f.Nodes[f.Origin.Node].Description = "a\nUnicast lids guid 0x1\n0x0001 009"
	plan := planFor(t, f, routing.Options{}, "auto")
	path := filepath.Join(dumped(t, f, plan), "opensm-lfts.dump")
	if !slices.EqualFunc(loaded(t, f, path).Tables(), plan.Tables(), (*lft.Row).Equal) {
		t.Error("the tables changed on their way through the file")
	}
	moved := fabricOf(t, "fattree3:4", 1)
	was := moved.Port(moved.Origin).LID
	moved.Port(moved.Origin).LID = 200
	for node, row := range loaded(t, moved, path).Tables() {
		if row != nil && (!bytes.Equal(row.Bytes()[200:202], plan.Row(int32(node)).Bytes()[was:was+2]) || row.Bytes()[was] != mad.NoRoute) {
			t.Fatalf("node %d has the row %v", node, row)
		}
	}
}

func TestHostOrderMarksEmptyPositions(t *testing.T) {
	f, dir := fabricOf(t, "fattree2:2,2,2", 0), t.TempDir()
	f.Disconnect(topology.End{Node: f.Port(f.Origin).Peer.Node, Port: 2})
	need(t, WriteHostOrder(dir, planFor(t, f, routing.Options{}, "ftree"), dump{Fabric: f}.host))
	text, err := os.ReadFile(filepath.Join(dir, hostOrderName))
	if want := "0x0001\tnode00000 HCA-1\n0xFFFF\tDUMMY\n0x0003\tnode00002 HCA-1\n0x0004\tnode00003 HCA-1\n"; err != nil || string(text) != want {
		t.Errorf("%q, %v", text, err)
	}
}

func TestIbdmchkAgreesWithTheVerifier(t *testing.T) {
	lab.Require(t, "ibdmchk")
	for _, c := range []struct {
		spec, engine string
		vls          int
		loop         bool
	}{
		{"fattree3:6/cut=4", "auto", 1, false},
		{"torus:5,1,1,1", "minhop", 1, true},
		{"torus:5,1,1,1", "updn", 1, false},
		{"torus:5,1,1,1", "lash", 8, false},
	} {
		f := fabricOf(t, c.spec, 0)
		plan := planFor(t, f, routing.Options{Lanes: routing.LaneOptions{VLs: c.vls}}, c.engine)
		check := exec.Command("ibdmchk", "-a", "-s", "opensm-subnet.lst", "-f", "opensm.fdbs", "-m", "opensm.mcfdbs")
		if c.vls > 1 {
			check.Args = append(check.Args, "-c", "opensm-path-sl.dump", "-d", "opensm-sl2vl.dump")
		}
		check.Dir = dumped(t, f, plan)
		// It crashes after giving its verdict, so only the text counts.
		out, _ := check.CombinedOutput()
		clean := bytes.Contains(out, []byte("-I- no credit loops found")) && !bytes.Contains(out, []byte("\n-E-"))
		loop := bytes.Contains(out, []byte("-E- credit loops in routing"))
		if v := plan.Verify(plan.Tables()); v.CreditLoop != c.loop || clean == c.loop || loop != c.loop {
			t.Errorf("%s on %s: the verifier says %+v, and ibdmchk:\n%s", c.engine, c.spec, v, out)
		}
	}
}

// openSM routes a fabric on ibsim once, and returns the lab and the folder of its dumps.
func openSM(t *testing.T, f *topology.Fabric, args ...string) (*lab.Lab, string) {
	t.Helper()
	var text strings.Builder
	need(t, f.Write(&text))
	l, dir := lab.Ibsim(t, saveAs(t, "fabric.topo", text.String()), "opensm", "dump_fts"), t.TempDir()
	sm, err := l.StartOpenSM("", append(args, "-o", "-D", "0x43", "--dump_files_dir", dir)...)
	need(t, err)
	<-sm.Exited()
	return l, dir
}

func TestOpenSMLoadsOurTablesAndDumpFTSReadsThemBack(t *testing.T) {
	f := fabricOf(t, "fattree3:4/cut=2", 0)
	plan := planFor(t, f, routing.Options{}, "auto")
	bare, err := topology.Generate("fattree3:4/cut=2")
	need(t, err)
	l, dir := openSM(t, bare, "-R", "file,no_fallback", "-U", filepath.Join(dumped(t, f, plan), "opensm-lfts.dump"))
	out, err := l.Run("", "dump_fts")
	need(t, err)
	for _, path := range []string{saveAs(t, "fts", out), filepath.Join(dir, "opensm-lfts.dump")} {
		if !slices.EqualFunc(loaded(t, f, path).Tables(), plan.Tables(), (*lft.Row).Equal) {
			t.Errorf("%s holds other tables", filepath.Base(path))
		}
	}
}

func TestOpenSMsHopMatrixSteersTheFileEngine(t *testing.T) {
	f := fabricOf(t, "fattree2:3,3,3", 0)
	leaf := f.Port(f.Origin).Peer.Node
	_, dir := openSM(t, f, "-R", "minhop", "-w", saveAs(t, "weights", "0x0002c90200000010 4 9\n"))
	saved, err := readHops(filepath.Join(dir, "opensm-lid-matrix.dump"))
	need(t, err)
	plan := planFor(t, f, routing.Options{Saved: saved}, "file")
	if v, got := plan.Verify(plan.Tables()), plan.Row(leaf).Bytes()[4:10]; v.BrokenHostRoutes > 0 || !bytes.Equal(got, []byte{5, 6, 5, 6, 5, 6}) {
		t.Errorf("ports %v, %+v", got, v)
	}
}
