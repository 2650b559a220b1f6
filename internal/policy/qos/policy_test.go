package qos

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/testkit/textfiletest"
)

type reader struct {
	config     *config.Config
	partitions *partition.Policy
}

func newReader(t testing.TB, options, partitions string) reader {
	t.Helper()
	flags := &config.Flags{File: textfiletest.Write(t, "o.conf", options)}
	flags.Set("partition_config_file", textfiletest.Write(t, "p.conf", partitions))
	c, _, err := config.Load(flags, nil)
	if err != nil {
		t.Fatal(err)
	}
	p, _, err := partition.Load(c, partition.History{})
	if err != nil {
		t.Fatal(err)
	}
	return reader{c, p}
}

func stockReader(t testing.TB) reader { return newReader(t, "qos TRUE", "Blue=0x10 : ALL;") }

func (r reader) read(content string) (*Policy, []string, error) {
	lines, err := textfiletest.Lines("q.conf", content)
	if err != nil {
		return nil, nil, err
	}
	return build(lines, r.config, r.partitions)
}

const sample = `qos-ulps
  default : 9
  SDP, port-num 30000, 10-20 : 4
  sdp : 5
  rds : 6
  iser : 7
  ipoib, pkey 0x8020 : 8
  ipoib : 10
  srp, target-port-guid 0x104 : 11
  any, source-target-port-guid 0x105-0x106 : 12
  any, service-id 0x6234 : 13
end-qos-ulps
qos-match-rules
  qos-match-rule
    use: everything: at once
    source: storage, "Named, quoted"
    destination: Blue ones
    qos-class: 7-9, 11
    service-id: 0x6234
    pkey: 0x7ff0-0x8001
    qos-level-name: whole
  end-qos-match-rule
  qos-match-rule
    source: Manager
    qos-level-name: Low
  end-qos-match-rule
end-qos-match-rules
port-groups
  port-group
    name: Storage
    port-guid: 0x101
  end-port-group
  port-group
    name: "Named, quoted"
    port-name: vs2 HCA-1/P1
  end-port-group
  port-group
    name: Blue ones
    partition: Blue
  end-port-group
  port-group
    name: Manager
    node-type: self, ROUTER
  end-port-group
end-port-groups
qos-setup
end-qos-setup
qos-levels
  qos-level
    name: Whole
    sl: 1
    mtu-limit: 4
    rate-limit: 5
    packet-life: 8
    pkey: 0x8010
  end-qos-level
  qos-level
    name: Low
    sl: 2
  end-qos-level
end-qos-levels
`

// hosts returns adapters whose port GUIDs are 0x100 plus their index. The manager is on the first.
func hosts() *subnet.Subnet {
	net := &subnet.Subnet{Local: subnet.End{Port: 1}}
	for i := range 8 {
		node := &subnet.Node{Info: mad.NodeInfo{2: byte(mad.Adapter)}, Ports: []subnet.Port{{}, {GUID: uint64(0x100 + i)}}}
		net.Nodes = append(net.Nodes, node)
	}
	net.Nodes[2].Description = "vs2 HCA-1"
	net.Nodes[3].Ports[1].PKeys = []uint16{0x7fff, 0, 0x8010}
	return net
}

func TestTheFirstMatchingRuleGivesTheLevel(t *testing.T) {
	p, warnings, err := stockReader(t).read(sample)
	if err != nil || warnings != nil {
		t.Fatal(warnings, err)
	}
	net := hosts()
	query := func(from, to int32, service uint64, pkey, class uint16) *Query {
		return &Query{
			Net: net, Source: subnet.End{Node: from, Port: 1}, Dest: subnet.End{Node: to, Port: 1},
			ServiceID: service, PKey: pkey, QoSClass: class, HasServiceID: service != 0, HasPKey: pkey != 0, HasQoSClass: class != 0,
		}
	}
	for i, test := range []struct {
		q  *Query
		sl uint8
	}{
		{query(1, 3, 0x6234, 0xffff, 8), 1}, {query(2, 3, 0x6234, 1, 11), 1},
		{query(7, 3, 0x6234, 1, 8), 13}, {query(1, 2, 0x6234, 1, 8), 13}, {query(1, 3, 0x6234, 2, 8), 13},
		{query(1, 3, 0x6234, 1, 10), 13}, {query(1, 3, 0x6234, 1, 0), 13}, {query(1, 3, 0, 1, 8), 9},
		{query(0, 4, 0, 0, 0), 2}, {query(1, 2, 0x1000f, 0, 0), 4}, {query(1, 2, 0x1ffff, 0, 0), 5},
		{query(1, 2, 0x10648ca, 0, 0), 6}, {query(1, 2, 0x1060cbc, 0, 0), 7}, {query(1, 2, 0, 0x20, 0), 8},
		{query(1, 2, 0, 0xffff, 0), 10}, {query(1, 4, 0, 0, 0), 11}, {query(4, 1, 0, 0, 0), 9},
		{query(5, 1, 0, 0, 0), 12}, {query(1, 6, 0, 0, 0), 12},
	} {
		if got := p.Level(test.q); got.SL != test.sl {
			t.Errorf("query %d got SL %d, want %d", i, got.SL, test.sl)
		}
	}
	q := query(2, 3, 0x6234, 1, 11)
	if l := p.Level(q); l.MTULimit != 4 || l.RateLimit != 5 || l.PacketLife != 8 || !l.AllowsPKey(0x10) || l.AllowsPKey(0xffff) {
		t.Errorf("%+v", l)
	}
	if n := testing.AllocsPerRun(10, func() { p.Level(q) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestSettingsWithoutQoSAreWarnedOf(t *testing.T) {
	p, warnings, err := newReader(t, "qos_ca_sl2vl 15\nqos_max_vls 0", "Blue=0x10 : ALL;").read(sample)
	if err != nil || len(warnings) != 2 || !strings.Contains(warnings[0], "o.conf:1: qos_ca_sl2vl") || p.Level(new(Query)) != nil || p.Drops() {
		t.Error(warnings, err)
	}
}

func TestMistakesAreRefusedWithTheirLine(t *testing.T) {
	r := stockReader(t)
	for _, test := range [][3]string{
		{"default : 9", "default : 16", `q.conf:2: SL "16" is outside 0 to 15`},
		{"default : 9", "", "q.conf:1: there is no default"},
		{"rds : 6", "rds 6", `q.conf:5: missing ":"`},
		{"iser :", "isre :", `did you mean "iser"?`},
		{"srp, target-port-guid 0x104", "srp", "target-port-guid"},
		{"30000", "70000", "outside 0 to 65535"},
		{"end-qos-ulps", "", "q.conf:13: qos-match-rules cannot come before the end-qos-ulps for line 1"},
		{"end-qos-levels", "", "q.conf:48: qos-levels has no end-qos-levels"},
		{"name: whole", "name: hole", `q.conf:21: no qos-level is named "hole"; did you mean "whole"?`},
		{"source: Manager", "source: Nobody", `no port-group is named "Nobody"`},
		{"qos-level-name: Low", "", `q.conf:23: this qos-match-rule has no "qos-level-name"`},
		{"mtu-limit: 4", "mtu-limt: 4", `did you mean "mtu-limit"?`},
		{"mtu-limit: 4", "sl: 4", `has a second "sl"`},
		{"name: Manager", "name: storage", "a second port-group"},
		{"HCA-1/P1", "HCA-1", "not a port name"},
		{"ROUTER", "ROOTER", `did you mean "ROUTER"?`},
	} {
		if _, _, err := r.read(strings.Replace(sample, test[0], test[1], 1)); err == nil || !strings.Contains(err.Error(), test[2]) {
			t.Errorf("%q for %q: got %v, want %q", test[1], test[0], err, test[2])
		}
	}
}

func TestSettingsThatUndoAnEnginesSafetyAreRefusedByName(t *testing.T) {
	ulps := func(sl string) string { return "qos-ulps\ndefault : 0\nrds : " + sl + "\nend-qos-ulps" }
	for _, test := range []struct{ options, partitions, file, want string }{
		{options: "routing_vls 8\nqos_sl2vl 0,1,2,3,4,5,6,7\nqos_ca_sl2vl 0", file: ulps("0")},
		{options: "routing_engine ftree\nqos_sl2vl 0,0,15", file: ulps("3")},
		{options: "routing_engine nue\nqos_sl2vl 0,0"},
		{options: "routing_engine torus-2QoS", file: ulps("8")},
		{options: "routing_engine torus-2QoS", file: ulps("1"), want: "q.conf:3: SL 1 would undo the safety of torus-2QoS"},
		{options: "routing_engine lash", file: ulps("8"), want: "q.conf:3: SL 8"},
		{options: "routing_engine dfsssp\nqos_sl2vl 0,1,1", want: "o.conf:2: qos_sl2vl: SL 2 goes to VL 1, but dfsssp needs"},
		{options: "routing_vls 2\nqos_ca_sl2vl 0,15", want: "o.conf:2: qos_ca_sl2vl: SL 1 is dropped, but routing_vls 2"},
		{options: "routing_vls 4\nqos_swe_vlarb_low 1:4,3:4", want: "o.conf:2: qos_swe_vlarb_low: VL 2 has no weight"},
		{options: "routing_vls 4", partitions: "A=1, sl=1 : ALL;", want: "p.conf:1: SL 1"},
	} {
		_, _, err := newReader(t, test.options+"\nqos TRUE", test.partitions+partition.OpenRule).read(test.file)
		if (err == nil) != (test.want == "") || err != nil && !strings.Contains(err.Error(), test.want) {
			t.Errorf("%+v: got %v", test, err)
		}
	}
}

func TestSettingsYieldToTheEngine(t *testing.T) {
	p, warnings, err := newReader(t, "qos TRUE\nrouting_engine torus-2QoS\nqos_swe_sl2vl 0,1,2,3,4,5,6,7", partition.OpenRule).read("")
	if err != nil || len(warnings) != 1 || !strings.Contains(warnings[0], "o.conf:3: qos_swe_sl2vl: switch ports get the tables of torus-2QoS") {
		t.Fatal(warnings, err)
	}
	if table := p.ports[adapterPort].slToVL; table[7] != 0 || table[8] != 1 || p.FreeSLBits() != 8 {
		t.Error(table, p.FreeSLBits())
	}
}

func TestALinkThatCannotCarryTheLanesIsFound(t *testing.T) {
	p, _, _ := newReader(t, "", partition.OpenRule).read("")
	for s, want := range map[shape]string{
		{mask: 7, lowCap: 8, maps: true}: "<nil>",
		{mask: 1, lowCap: 8, maps: true}: "VL 2, which is not operational",
		{mask: 7, lowCap: 2, maps: true}: "VL 2, which gets no weight",
		{mask: 7, lowCap: 8}:             "cannot map SLs",
	} {
		if got := fmt.Sprint(s.carries(p.arbitration(s), 0b101)); !strings.Contains(got, want) {
			t.Errorf("%+v: got %s, want %s", s, got, want)
		}
	}
}

func TestSavedVariantsAgree(t *testing.T) {
	r := stockReader(t)
	clean, _, _ := r.read(sample)
	for name, content := range textfiletest.Variants(t, sample) {
		p, _, err := r.read(content)
		if diff := cmp.Diff(clean, p, cmp.AllowUnexported(Policy{}, portSettings{}, Level{}, rule{}, group{}, span{}), cmpopts.IgnoreTypes(sync.Map{}), cmpopts.IgnoreFields(Policy{}, "lines")); err != nil || diff != "" {
			t.Errorf("%s: %v %s", name, err, diff)
		}
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(sample)
	r, q := stockReader(f), &Query{Net: hosts(), Source: subnet.End{Node: 2, Port: 1}, Dest: subnet.End{Node: 3, Port: 1}, HasPKey: true}
	f.Fuzz(func(t *testing.T, content string) {
		p, _, err := r.read(content)
		if err != nil && !strings.HasPrefix(err.Error(), "q.conf:") {
			t.Fatalf("the error %q names no line", err)
		}
		if err == nil && p.fallback != nil && p.Level(q).SL > 15 {
			t.Error("a level has no valid SL")
		}
	})
}
