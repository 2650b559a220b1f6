package audit_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/internal/operator/audit"
	"github.com/weft-sm/weft/internal/operator/saved"
)

// spoiled returns an audit of a fabric with several faults and no manager, and what it has read.
func spoiled(t *testing.T, options ...string) (*audit.Report, *saved.Fabric) {
	f, master := still(t, smallTree, append(options, "qos TRUE", partitions(t, twoTenants))...)
	s := scene{f, t, master}
	f.Degrade(f.End("leaf-0-1", 2), mad.Rate{Lanes: 1, Speed: mad.SDR})
	must(0, master.Resweep(t.Context(), false))(t)
	master.Stop()
	s.route("leaf-0-1", s.host(9), mad.NoRoute)
	f.SetSilent(s.host(12).Node, true)
	must(0, f.AddToCounter(f.End("leaf-0-3", 5), "SymbolErrorCounter", 77))(t)
	o := withRehearsal(optionsOf(t, append(options, "qos TRUE")...))
	o.AllTables = true
	return run(t, must(f.Attach(s.host(0)))(t), o)
}

func written(t *testing.T, f *saved.Fabric) []byte {
	var file bytes.Buffer
	must(0, f.Write(&file))(t)
	return file.Bytes()
}

func TestASavedFabricIsAuditedAsTheRealOneWas(t *testing.T) {
	for _, anonymous := range []bool{false, true} {
		onFakeClock(t, "", func(t *testing.T) {
			first, read := spoiled(t)
			if anonymous {
				read = read.Anonymous()
			}
			file := written(t, read)
			if tells := bytes.Contains(file, []byte("2c903")) || bytes.Contains(file, []byte("leaf")) || bytes.Contains(file, []byte("6c656166")); tells == anonymous {
				t.Errorf("anonymous is %v:\n%s", anonymous, file)
			}
			loaded := must(saved.Parse("saved", bytes.NewReader(file)))(t)
			fabric, _, err := loaded.Simulate(sim.Options{})
			must(0, err)(t)
			defer fabric.Close()
			again, _ := run(t, must(fabric.Attach(loaded.Cables.Origin))(t), withRehearsal(optionsOf(t, "qos TRUE")))
			figures := func(r *audit.Report) []any {
				return []any{kinds(r.Findings), r.Figures, r.Weft.Figures, r.Partitions, r.Links, r.Takeover}
			}
			if diff := cmp.Diff(figures(first), figures(again)); diff != "" || !strings.Contains(kinds(first.Findings), "link_errors") {
				t.Errorf("%s\n%s", diff, text(first))
			}
			if diff := cmp.Diff(first.Findings, again.Findings); diff != "" && !anonymous {
				t.Error(diff)
			}
		})
	}
}

func TestASavedFabricHoldsNoKeyAndMustBeWhole(t *testing.T) {
	onFakeClock(t, "", func(t *testing.T) {
		_, read := spoiled(t, "m_key 0x5ec4e75ec4e7", "congestion_control TRUE", "cc_key 0x5ec4e75ec4e7")
		file := written(t, read)
		if bytes.Contains(file, []byte("5ec4e7")) {
			t.Error("the file holds a key")
		}
		for cut := 30; cut < len(file)-2; cut += len(file) / 40 {
			if _, err := saved.Parse("saved", bytes.NewReader(file[:cut])); err == nil {
				t.Errorf("the first %d of %d bytes were accepted", cut, len(file))
			}
		}
	})
}
