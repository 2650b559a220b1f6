package control_test

import (
	"slices"
	"testing"

	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/operator/control"
	"github.com/weft-sm/weft/internal/sm/jobs"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
	"github.com/weft-sm/weft/internal/testkit/judge"
)

// Each unit of rails:4,8,2 sends to the same place in two others, which static routes put on one uplink.
const (
	collides    = "gpu[0000,0008,0001,0016,0002,0024]"
	collidesToo = "gpu[0003,0012,0004,0020,0005,0028]"
)

func (r *rig) tables() (all [][]byte) {
	for node := range r.fabric.Design.Nodes {
		if r.fabric.Design.Nodes[node].Ports[0].GUID != 0 {
			all = append(all, slices.Clone(r.fabric.LFT(int32(node))))
		}
	}
	return all
}

// movedLIDs lists those whose entries differ from some earlier ones in any switch.
func (r *rig) movedLIDs(before [][]byte) (lids []uint16) {
	for i, row := range r.tables() {
		for lid, port := range row {
			if port != before[i][lid] && !slices.Contains(lids, uint16(lid)) {
				lids = append(lids, uint16(lid))
			}
		}
	}
	return lids
}

func (r *rig) ringShares() (shares []float64) {
	for _, job := range decode[[]api.Job](r, "job", "list") {
		if job.Predicted != nil {
			shares = append(shares, job.Predicted.Ring.Share)
		}
	}
	return shares
}

func (r *rig) awaitFullRings(count int) {
	r.t.Helper()
	r.Until("every ring has its links' rate", func() bool { return slices.Equal(r.ringShares(), slices.Repeat([]float64{1}, count)) })
}

func TestAJobIsFittedByItsOwnEntries(t *testing.T) {
	r := startOn(t, "rails:4,8,2", "rebalance_delay 0")
	for i, hosts := range []string{collides, collidesToo} {
		before := r.tables()
		r.sees(r.ctl("job", "add", []string{"a", "b"}[i], hosts), "Servers: 6. Adapters: 12.")
		moved, own := r.movedLIDs(before), slices.Concat(jobs.List(r.Shared())[i].On(r.Status.Subnet()).Rails...)
		if len(moved) == 0 || slices.ContainsFunc(moved, func(lid uint16) bool { return !slices.Contains(own, lid) }) {
			t.Errorf("the LIDs %v have moved for a job of %v", moved, own)
		}
	}
	if shares := r.ringShares(); !slices.Equal(shares, []float64{1, 1}) {
		t.Errorf("the rings have %v", shares)
	}
	if err := judge.Read(r.fabric.Fabric).CreditLoop(nil, nil, nil); err != nil {
		t.Error(err)
	}
	r.sees(r.ctl("job", "list"), "a     6        12        1.00", collides)
	for place, want := range map[string]int{"gpu0003": 1, "gpu0007": 0, "leaf-0-0": 2, "leaf-0-0:1": 1, "leaf-0-0:8": 0} {
		if got := decode[[]api.Job](r, "job", "list", place); len(got) != want {
			t.Errorf("%d jobs use %s, and not %d", len(got), place, want)
		}
	}

	fitted := r.tables()
	r.ctl("job", "add", "b", collidesToo)
	r.ctl("job", "remove", "a")
	r.ctl("resweep")
	if moved := r.movedLIDs(fitted); moved != nil || len(r.ringShares()) != 1 {
		t.Errorf("adding a job again and removing one have moved %v", moved)
	}
}

func TestJobsStayFittedThroughChanges(t *testing.T) {
	f, state := daemontest.NewFabric(t, daemontest.Load(t, "rails:4,8,2"), sim.Options{}), statedir.Memory()
	start := func() *rig {
		d := f.Start(f.Design.Origin, state, "sweep_interval 0", "listen 127.0.0.1:0")
		d.WaitUp()
		return serve(t, f, d, control.Daemon{})
	}
	r := start()
	r.ctl("job", "add", "a", collides)
	r.ctl("job", "add", "b", collidesToo)

	// Six flows leave this leaf, and still have six uplinks.
	for _, port := range []uint8{9, 13} {
		f.Cut(f.End("leaf-0-0", port))
	}
	r.ctl("resweep")
	r.awaitFullRings(2)
	for _, command := range []string{"rebalance", "reroute"} {
		r.ctl(command)
		r.awaitFullRings(2)
	}

	f.Cut(f.End("leaf-0-0", 10))
	r.ctl("resweep")
	r.ctl("job", "add", "alone", "gpu0031") // which waits for any fit that is owed
	r.sees(r.ctl("job", "list"), "0.50", " leaf-0-0:", " -> ")
	f.Restore(f.End("leaf-0-0", 10))
	r.ctl("resweep")
	r.awaitFullRings(3)

	r.ctl("job", "add", "alone", "gpu0031")
	fitted := r.tables()
	r.Stop()
	r = start()
	r.ctl("job", "add", "alone", "gpu0031")
	if moved := r.movedLIDs(fitted); moved != nil || !slices.Equal(r.ringShares(), []float64{1, 1, 1}) {
		t.Errorf("a restart has moved %v, and left the rings %v", moved, r.ringShares())
	}
}

func TestAMissingAdapterShiftsNoRail(t *testing.T) {
	design := daemontest.Load(t, "rails:2,2,3")
	for i, n := range design.Nodes {
		if n.Description == "gpu0001 mlx5_1" {
			design.Nodes[i].Description = "MT4129 ConnectX7"
		}
	}
	r := startDesign(t, design)
	r.ctl("job", "add", "a", "gpu[0001-0003]")
	net := r.Status.Subnet()
	var got []string
	for _, rail := range jobs.List(r.Shared())[0].Rails {
		for _, guid := range rail {
			e, _ := net.ByGUID(uint64(guid))
			got = append(got, net.Nodes[e.Node].Description[6:])
		}
	}
	if want := []string{"1 mlx5_0", "2 mlx5_0", "3 mlx5_0", "2 mlx5_1", "3 mlx5_1", "1 mlx5_2", "2 mlx5_2", "3 mlx5_2"}; !slices.Equal(got, want) {
		t.Errorf("the rails hold %q", got)
	}
}

func TestBadJobsAreRefused(t *testing.T) {
	r := start(t)
	r.ctl("job", "add", "a", "H[0-3]")
	for _, c := range []struct {
		args []string
		want string
	}{
		{[]string{"add", "b", "H[0-3"}, "bracket"}, {[]string{"add", "b", "H[14-17]"}, `"H[16-17]"`}, {[]string{"add", "b", " "}, "hostlist"},
		{[]string{"add", "b", "X1", "--skip-unknown"}, "no adapter"}, {[]string{"add", "b", "H0,0x999"}, "0x999 is no adapter"},
		{[]string{"add", hostile, "H0"}, "cannot name a job"}, {[]string{"add", "b"}, "usage"},
		{[]string{"remove", "a", "b"}, `no job "b"`}, {[]string{"list", "nowhere"}, "nowhere"}, {[]string{"lsit"}, "list"},
	} {
		r.sees(r.fails(2, append([]string{"job"}, c.args...)...), c.want)
	}
	r.sees(r.ctl("job", "add", "b", "H[3-4],X1", "--exclusive", "--skip-unknown"), "Servers: 2.", "ended: a.", "fabric: X1.")
	r.fabric.Cut(r.fabric.End("H4", 1))
	r.ctl("resweep")
	r.sees(r.ctl("job", "list"), "2 (1 absent)")
}
