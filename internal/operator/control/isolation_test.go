package control_test

import (
	"os"
	"strings"
	"testing"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/operator/control"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
)

const divided = "A=1 : 0x100003=full, 0x100005=full; B=2 : 0x100007=full;\n"

func TestStatusSaysWhomThePartitionsHoldAgainst(t *testing.T) {
	file := "partition_config_file " + write(t, "p.conf", divided)
	for _, c := range []struct {
		options     []string
		switchKeys  uint16
		want, cause string
	}{
		{[]string{"m_key 0x77"}, 32, "nobody", "there is no partition file"},
		{[]string{"m_key 0x77", "partition_config_file " + write(t, "p.conf", divided+"Default=0x7fff : ALL=full;")}, 32, "nobody", "every host"},
		{[]string{file}, 32, "users", "no m_key"},
		{[]string{file, "m_key 0x77"}, 32, "root", "root too"},
		{[]string{file, "m_key 0x77"}, 1, "root", "root too"}, // it checks with the keys that fit
		{[]string{file, "m_key 0x77"}, 0, "users", "no switch port checks"},
	} {
		options := sim.Options{Device: func(_ int32, d *sim.Device) { d.EnforcementCap = c.switchKeys }}
		f := daemontest.NewFabric(t, daemontest.Load(t, tree(t, 2, 2)), options)
		d := f.Start(f.Design.Origin, statedir.Memory(), append(c.options, "sweep_interval 0")...)
		d.Until("a sweep has ended", func() bool { return len(d.Status.Sweeps()) > 0 })
		r := serve(t, f, d, control.Daemon{})
		r.sees(r.ctl("status"), "the partitions hold against", c.cause)
		r.sees(r.ctl("status", "--json"), `"against": "`+c.want)
	}
}

func TestAPortThatKeepsItsKeysEndsTheIsolation(t *testing.T) {
	file := write(t, "p.conf", divided)
	r := start(t, "partition_config_file "+file, "m_key 0x77", "transaction_timeout 5")
	stubborn := r.fabric.End("H1", 1)
	r.fabric.Filter(func(at topology.End, m mad.MAD) bool { return at == stubborn && m.Attr() == mad.AttrPKeyTable })
	if err := os.WriteFile(file, []byte(strings.Replace(divided, "0x100003=full, ", "", 1)), 0o600); err != nil {
		t.Fatal(err)
	}
	r.fails(1, "reload")
	r.sees(r.ctl("status"), "hold against nobody", "pkey_ faults: 1")
}
