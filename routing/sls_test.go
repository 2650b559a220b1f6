package routing

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/weft-sm/weft/hw/topology"
)

// slsOf lists the SLs and SL-to-VL tables of a plan's fabric by GUID.
func slsOf(f *topology.Fabric, plan *Plan) map[[4]uint64][16]uint8 {
	found, r := map[[4]uint64][16]uint8{}, newReferee(f)
	for _, a := range r.switches {
		for _, b := range r.switches {
			sl, _ := plan.SL(topology.End{Node: a}, topology.End{Node: b})
			found[[4]uint64{f.Nodes[a].GUID, f.Nodes[b].GUID}] = [16]uint8{sl}
		}
		for in, from := range f.Nodes[a].Ports {
			for out, to := range f.Nodes[a].Ports {
				if from.Linked() && to.Linked() {
					found[[4]uint64{f.Nodes[a].GUID, 0, uint64(in), uint64(out)}], _ = plan.SLToVL(a, uint8(in), uint8(out))
				}
			}
		}
	}
	return found
}

func differ(before, after map[[4]uint64][16]uint8) (sls, tables bool) {
	for key, was := range before {
		if now, both := after[key]; both && now != was {
			sls, tables = sls || key[1] != 0, tables || key[1] == 0
		}
	}
	return sls, tables
}

// restarted repairs tables on a new Router that numbers the nodes otherwise.
func restarted(t *testing.T, rng *rand.Rand, options Options, f *topology.Fabric, tables Tables, stored ...[]byte) (*topology.Fabric, Tables, *Plan) {
	t.Helper()
	other, place := reordered(f, rng)
	moved, router := make(Tables, len(other.Nodes)), routerFor(t, options)
	for node, row := range tables {
		if f.Nodes[node].Type != 0 {
			moved[place[node]] = row
		}
	}
	if err := router.RestoreSLs(stored...); err != nil {
		t.Fatal(err)
	}
	plan := repaired(t, router, other, moved, nil)
	checkRepair(t, other, moved, plan)
	return other, moved, plan
}

func TestARestartKeepsEverySLAndEveryEntry(t *testing.T) {
	eachSeed(t, func(t *testing.T, rng *rand.Rand, whole *topology.Fabric, options Options) {
		router, faults := routerFor(t, options), &saboteur{whole: whole, rng: rng}
		for range rng.IntN(3) {
			faults.strike()
		}
		f := faults.fabric()
		plan := repaired(t, router, f, nil, nil)
		for range rng.IntN(6) {
			faults.strike()
			f = faults.fabric()
			plan = repaired(t, router, f, plan.Tables(), plan)
		}
		other, installed, next := restarted(t, rng, options, f, plan.Tables(), plan.ExportSLs())
		sls, tables := differ(slsOf(f, plan), slsOf(other, next))
		entries, _ := changedEntries(installed, next.Tables())
		if sls || tables || entries > 0 || next.ChangesSLs(nil) || next.mayLoop {
			t.Errorf("other SLs: %v; other tables: %v; %d entries changed; notes %v", sls, tables, entries, next.Notes())
		}
	})
}

// On a sparse fabric a repair soon runs out of turns, and leaves few multicast trees that are safe.
func TestSLsSurviveRepairsThatRouteAfresh(t *testing.T) {
	afresh := 0
	for seed, options := range map[int]Options{0: onVLs("lash", 0), 9: onVLs("auto", 8), 22: onVLs("dfsssp", 0)} {
		rng := rand.New(rand.NewPCG(uint64(seed), 1))
		router, faults := routerFor(t, options), &saboteur{whole: generated(t, "random:48,4,1", 0), rng: rng}
		first := repaired(t, router, faults.whole, nil, nil)
		for plan, step := first, 0; step < 8; step++ {
			f := faults.cutOne()
			plan = repaired(t, router, f, plan.Tables(), plan)
			if noted(plan, "to keep the SLs") {
				afresh++
			}
			other, installed, next := restarted(t, rng, options, f, plan.Tables(), plan.ExportSLs())
			sls, tables := differ(slsOf(faults.whole, first), slsOf(other, next))
			if entries, _ := changedEntries(installed, next.Tables()); sls || tables || entries > 0 {
				t.Fatalf("seed %d, cut %d: other SLs: %v; other tables: %v; a restart changes %d entries: %v", seed, step, sls, tables, entries, next.Notes())
			}
		}
	}
	if afresh == 0 {
		t.Error("no repair had to route afresh")
	}
}

func TestSLsSurviveSwitchesThatCameOrWentMeanwhile(t *testing.T) {
	eachSeed(t, func(t *testing.T, rng *rand.Rand, whole *topology.Fabric, options Options) {
		faults := &saboteur{whole: whole, rng: rng}
		fabrics := []*topology.Fabric{whole, faults.withoutASwitch()}
		rng.Shuffle(2, func(i, j int) { fabrics[i], fabrics[j] = fabrics[j], fabrics[i] })
		plan := planned(t, fabrics[0], options)
		other, _, next := restarted(t, rng, options, fabrics[1], plan.Tables(), plan.ExportSLs())
		if sls, tables := differ(slsOf(fabrics[0], plan), slsOf(other, next)); sls || tables || next.ChangesSLs(nil) {
			t.Errorf("other SLs: %v; other tables: %v; grown: %v; notes %v", sls, tables, fabrics[1] == whole, next.Notes())
		}
	}, 434)
}

func TestTheCandidateThatSuitsTheTablesIsKept(t *testing.T) {
	rng, options := rand.New(rand.NewPCG(1, 1)), onVLs("dfsssp", 0)
	f := generated(t, "random:40,4,1", 0)
	old := planned(t, (&saboteur{whole: f, out: []topology.End{{Node: 3, Port: 1}, {Node: 9, Port: 2}}}).fabric(), options)
	now, elsewhere := planned(t, f, options), generated(t, "random:40,4,1/seed=2", 0)
	for i := range elsewhere.Nodes {
		elsewhere.Nodes[i].GUID ^= 1 << 60
	}
	for _, installed := range []*Plan{old, now} {
		_, _, next := restarted(t, rng, options, f, installed.Tables(), planned(t, elsewhere, options).ExportSLs(), old.ExportSLs(), now.ExportSLs())
		if !bytes.Equal(next.ExportSLs(), installed.ExportSLs()) || next.ChangesSLs(nil) || noted(next, "SLs") {
			t.Errorf("the SLs of the installed plan were not kept: %v", next.Notes())
		}
	}
	for name, stored := range map[string][][]byte{"the wrong SLs": {now.ExportSLs()}, "none": nil} {
		if _, _, next := restarted(t, rng, options, f, old.Tables(), stored...); !next.ChangesSLs(nil) || !noted(next, "SLs of some paths have changed") {
			t.Errorf("with %s stored, the change goes unreported: %v", name, next.Notes())
		}
	}
	if _, _, next := restarted(t, rng, onVLs("auto", 2), f, now.Tables(), now.ExportSLs()); next.VLs() > 2 {
		t.Errorf("the stored SLs got %d VLs where 2 are allowed", next.VLs())
	}
}

// What format 1 means must never change.
func TestStoredSLsOfFormat1(t *testing.T) {
	for _, c := range []struct {
		spec    string
		options Options
		stored  string
	}{
		{"fattree2:4", onVLs("auto", 1), "77656674534c0100010000000000001f7ccbe1"},
		{"torus:7,1,1,1", onVLs("auto", 8), "77656674534c0100080001000700070007010002c902000000100002c902000000200002c902000000300002c90200000040" +
			"0002c902000000500002c902000000600002c9020000007000000001000200030004000500060002c90200000010010002c9" +
			"0200000020020002c90200000030020002c90200000040000002c90200000050010002c90200000060010002c90200000070" +
			"01097154a5"},
		{"torus:7,1,1,1", onVLs("lash", 0), "77656674534c0100030200000700070002c902000000100002c902000000200002c902000000300002c902000000400002c9" +
			"02000000500002c902000000600002c9020000007000000000001000000000000001000002c90200000010000002c9020000" +
			"0020010002c90200000030010002c90200000040010002c90200000050020002c90200000060020002c90200000070023d71" +
			"b473"},
		{"torus:4,1,1,1", onVLs("nue", 2), "77656674534c0100020000000000040002c90200000010010002c90200000020020002c90200000030000002c90200000040" +
			"0100033f76"},
	} {
		if got := hex.EncodeToString(planned(t, generated(t, c.spec, 0), c.options).ExportSLs()); got != c.stored {
			t.Errorf("%s on %s is stored as %s", c.options.Engines[0], c.spec, got)
		}
	}
}

func TestDamagedSLsAreRefusedOrHarmless(t *testing.T) {
	f, rng := generated(t, "torus:7,1,1,1", 0), rand.New(rand.NewPCG(2, 2))
	seal := func(body []byte) []byte { return binary.BigEndian.AppendUint32(body, crc32.ChecksumIEEE(body)) }
	for _, options := range []Options{onVLs("auto", 1), onVLs("auto", 8), onVLs("lash", 0)} {
		plan, router := planned(t, f, options), routerFor(t, options)
		good := plan.ExportSLs()
		for at := range good {
			flipped := slices.Clone(good)
			flipped[at] ^= 1 << rng.IntN(8)
			if router.RestoreSLs(good[:at]) == nil || router.RestoreSLs(flipped) == nil {
				t.Fatalf("damage at byte %d goes unnoticed", at)
			}
			// With a good checksum it may be another scheme, which must then be judged like any.
			for _, body := range [][]byte{flipped[:len(good)-4], flipped[:at]} {
				_ = router.RestoreSLs(seal(slices.Clone(body)))
				checkRepair(t, f, plan.Tables(), repaired(t, router, f, plan.Tables(), nil))
			}
		}
		later := slices.Clone(good[:len(good)-4])
		later[len("weftSL")]++
		for want, data := range map[string][]byte{"not stored SLs": []byte(`{"sls": []}`), "format 2": seal(later)} {
			err := router.RestoreSLs(data, good)
			if err == nil || !strings.Contains(err.Error(), want) || len(router.restored) != 1 {
				t.Errorf("got %v and %d candidates, want %q and the good one", err, len(router.restored), want)
			}
		}
	}
}
