package control_test

import (
	"fmt"
	"testing"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/operator/api"
)

func TestTenantsFromTheCommandLine(t *testing.T) {
	r := start(t, "transaction_timeout 20", "partition_config_file "+write(t, "partitions.conf", "Default=0x7fff : ALL=limited;\nStorage=0x10 : ;\n"))
	wantKeys := func(host, keys string) {
		t.Helper()
		r.sees(fmt.Sprintf("%x", r.fabric.PKeys(r.fabric.End(host, 1))), "["+keys)
	}
	r.sees(r.ctl("partition", "join", "0x2a", "H[1-3]", "0x0200000000000001"), "joined 0x002a: 3.", "Not in the fabric", "0x0200000000000001")
	r.ctl("partition", "join", "0x802a", "H4", "--limited", "--index0")
	wantKeys("H1", "7fff 802a")
	wantKeys("H4", "2a 7fff")
	r.sees(r.ctl("partition", "qos", "42", "--mtu", "4096", "--rate", "100", "--sl", "3"), "MTU 4096, 100 Gb/s and SL 3", "uses SL 0")
	r.sees(r.ctl("groups"), "ff12:401b:802a::ffff:ffff", "4096")
	r.sees(r.ctl("tenants"), "0x002a  true   4096  100   3   5      1       0")
	r.sees(r.ctl("tenants", "0x2a"), "limited, index 0  confirmed", "absent")
	r.sees(r.ctl("partitions"), "api_pkey_0x2a")

	// A host cannot stay by changing its name, or by being off.
	r.fabric.SetDescription(r.fabric.Node("H1"), "innocent")
	r.ctl("update_desc")
	r.sees(r.ctl("partition", "leave", "0x2b", "innocent"), "left 0x002b: 1.")
	r.fabric.PowerOff(r.fabric.Node("H2"))
	r.ctl("resweep")
	if c := decode[api.TenantChange](r, "partition", "leave", "0x2a", "H[1-2]"); c.Confirmed != 1 || len(c.Absent) != 1 || c.Absent[0].Name != "H2" {
		t.Errorf("%+v", c)
	}
	wantKeys("H1", "7fff]")

	deaf := r.fabric.Node("H3")
	r.fabric.Filter(func(at topology.End, m mad.MAD) bool { return at.Node == deaf && m.Attr() == mad.AttrPKeyTable })
	r.sees(r.fails(1, "partition", "delete", "0x2a"), "Not confirmed, and being tried again: H3 0x", "is stored")
	r.sees(r.ctl("log"), "partition/join", "partition/delete")

	for text, args := range map[string][]string{
		"belongs to the partition file": {"join", "0x10", "H3"},
		"from 0x0001 to 0x7ffe":         {"join", "0", "H3"},
		"outside":                       {"join", "0x10000", "H3"},
		`belongs to "H[16-20]"`:         {"join", "0x2a", "H[15-20]"},
		`belongs to "nobody"`:           {"leave", "0x2a", "nobody"},
		"no tenant with the P_Key":      {"delete", "0x2a"},
		"usage":                         {"join", "0x2a"},
		"join":                          {"jion"},
	} {
		r.sees(r.fails(2, append([]string{"partition"}, args...)...), text)
	}
	if list := decode[[]api.Tenant](r, "tenants"); len(list) > 0 {
		t.Errorf("%+v", list)
	}
}

func TestAJoinWarnsOfAnOpenFabric(t *testing.T) {
	r := start(t)
	r.sees(r.ctl("partition", "join", "1", "H1"), "every host can still talk")
}
