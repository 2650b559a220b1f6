package check

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/testkit/textfiletest"
)

func load(t *testing.T, options, partitions, levels string) *policy.Policy {
	t.Helper()
	flags := &config.Flags{File: textfiletest.Write(t, "o.conf", options+"\nqos TRUE")}
	flags.Set("partition_config_file", textfiletest.Write(t, "p.conf", partitions))
	flags.Set("qos_policy_file", textfiletest.Write(t, "q.conf", levels))
	p, err := policy.Load(flags, nil)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestExplainSpellsOutCodes(t *testing.T) {
	var out strings.Builder
	explain(&out, load(t, "", "A\x1b=0x10, ipoib, mtu=5, rate=17 : ALL_CAS, 1=full, 2=full, SELF ;",
		"qos-levels\nqos-level\nname: DEFAULT\nsl: 1\nmtu-limit: 3\nrate-limit: 2\npacket-life: 8\nend-qos-level\nend-qos-levels"))
	for _, want := range []string{
		`partition "A\x1b", P_Key 0x0010, SL 0: adapters limited, SELF limited, 2 full by GUID`,
		"mtu=5 is 4096 bytes, rate=17 is 200 Gb/s",
		`"DEFAULT": SL 1, mtu-limit 3 is 1024 bytes, rate-limit 2 is 2.5 Gb/s, packet-life 8 is 1.049 ms`,
	} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("%s is missing from\n%s", want, &out)
		}
	}
}

func TestFit(t *testing.T) {
	f, err := topology.Generate("fattree3:12")
	if err != nil {
		t.Fatal(err)
	}
	host, guid := f.Nodes[f.Origin.Node], f.Port(f.Origin).GUID
	partitions := fmt.Sprintf("A=1 : %d,\n0x999, %d ;\nB=2 : SELF; C=3 : SELF;", guid, host.GUID)
	levels := fmt.Sprintf("port-groups\nport-group\nname: g\nport-name: %s/P1, nobody/P1\nport-guid: 1-9, 1-%d\nend-port-group\nend-port-groups\n"+
		"qos-ulps\ndefault : 0\nend-qos-ulps", host.Description, guid)
	roots := textfiletest.Write(t, "roots", fmt.Sprintf("0x77\n%d\n", host.GUID))
	routers := textfiletest.Write(t, "routers", fmt.Sprintf("1 *\n2 %x\n3 77\n", guid))
	got := Fit(load(t, "lmc 7\nroot_guid_file "+roots+"\nprefix_routes_file "+routers, partitions, levels), f, Capacities{Adapter: 3, SwitchPort: 2, Port0: 1})
	want := []string{
		"p.conf:2: 0x0000000000000999 matches no port",
		fmt.Sprintf("it is the node GUID of %q, whose port 1 is %#016x", host.Description, guid),
		`q.conf:4: "nobody/P1" matches no port`,
		"q.conf:5: 0x0000000000000001-0x0000000000000009 matches no port",
		"roots: 0x0000000000000077 matches no node or port",
		"routers:1: the fabric has no router", "is not a router's port", "routers:3: 0x0000000000000077 matches no port",
		"needs 4 P_Keys, which will not fit a table of 3",
		"needs 3 P_Keys, which will not fit a table of 2; enforcement will be off",
		"o.conf:1: lmc: ",
	}
	if !slices.EqualFunc(got, want, strings.Contains) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestAnUnknownGUIDMayBeAVirtualPorts(t *testing.T) {
	f, err := topology.Generate("fattree2:4")
	if err != nil {
		t.Fatal(err)
	}
	levels := "port-groups\nport-group\nname: g\nport-guid: 0x999, 1-9\nend-port-group\nend-port-groups\nqos-ulps\ndefault : 0\nend-qos-ulps"
	got := Fit(load(t, "virt_enabled 2", fmt.Sprintf("A=1 : 0x999, %d ;", f.Nodes[f.Origin.Node].GUID), levels), f, Capacities{Adapter: 8, SwitchPort: 8, Port0: 8})
	if len(got) != 1 || !strings.Contains(got[0], "it is the node GUID of") {
		t.Errorf("%q", got)
	}
}
