package policy_test

import (
	"encoding/hex"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/testkit/lab"
	"github.com/weft-sm/weft/internal/testkit/textfiletest"
)

const patience = time.Minute

var binaryDirectory string

var buildBinary = sync.OnceValue(func() error {
	if out, err := exec.Command("go", "build", "-o", binaryDirectory, "../../cmd/weft").CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	return nil
})

func binary(t *testing.T) string {
	t.Helper()
	if testing.Short() {
		t.Skip("builds the binary")
	}
	if err := buildBinary(); err != nil {
		t.Fatal(err)
	}
	return filepath.Join(binaryDirectory, "weft")
}

func TestMain(m *testing.M) {
	var err error
	if binaryDirectory, err = os.MkdirTemp("", "weft-policy"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(binaryDirectory)
	m.Run()
}

// mixedFabric has a switch with an enhanced port 0 and one without, three adapters and a router.
const mixedFabric = `caguid=0x100
Ca 1 "H0"
[1] "S0"[1]

caguid=0x200
Ca 1 "H1"
[1] "S0"[2]

caguid=0x300
Ca 1 "H2"
[1] "S1"[1]

rtguid=0x400
Rt 1 "R"
[1] "S1"[2]

switchguid=0x500
Switch 4 "S0" # "S0" enhanced port 0 lid 0 lmc 0
[1] "H0"[1]
[2] "H1"[1]
[3] "S1"[3]

switchguid=0x600
Switch 4 "S1"
[1] "H2"[1]
[2] "R"[1]
[3] "S0"[3]
`

// places gives each node of mixedFabric with its directed route from H0, and its linked ports.
var places = []struct {
	name, route string
	ports       []uint32
}{
	{"H0", "", []uint32{1}}, {"H1", "\x01\x02", []uint32{1}}, {"H2", "\x01\x03\x01", []uint32{1}}, {"R", "\x01\x03\x02", []uint32{1}},
	{"S0", "\x01", []uint32{0, 1, 2, 3}}, {"S1", "\x01\x03", []uint32{0, 1, 2, 3}},
}

// bringUp lets one manager configure a fresh mixedFabric once.
func bringUp(t *testing.T, manager string, args ...string) *lab.Lab {
	t.Helper()
	weft := binary(t)
	l := lab.Ibsim(t, textfiletest.Write(t, "mixed.net", mixedFabric), "opensm")
	if manager == "weft" {
		args = append([]string{"run", "--ibsim", "--once", "-F", os.DevNull}, args...)
		if out, err := l.Command(t.Context(), "H0", weft, args...).CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return l
	}
	p, err := l.Start(l.Client(t.Context(), "H0", "opensm", append([]string{"-d2", "-f", "stdout"}, args...)...))
	if err == nil {
		err = p.WaitFor("SUBNET UP", patience)
	}
	if err != nil {
		t.Fatal(err)
	}
	return l
}

// query reads an attribute from every port, once for each modifier that a port of that number has.
// A Get that ibsim refuses, such as of a block past the end of a table, yields nothing.
func query(t *testing.T, l *lab.Lab, attr mad.Attr, modifiers func(port uint32) []uint32) map[string][]byte {
	t.Helper()
	port, err := l.Dial("H0")
	if err != nil {
		t.Fatal(err)
	}
	defer port.Close()
	tables := map[string][]byte{}
	for _, place := range places {
		for _, number := range place.ports {
			name := fmt.Sprintf("%s/%d", place.name, number)
			if len(place.ports) == 1 {
				number = 0
			}
			for _, modifier := range modifiers(number) {
				packets := []hw.Packet{{MAD: make(mad.MAD, mad.Size), Peer: hw.Address{LID: mad.PermissiveLID}, Timeout: patience}}
				packets[0].MAD.Init(mad.ClassDirected, mad.Get, attr, modifier)
				packets[0].MAD.SetRoute(place.route)
				if err = port.Send(packets); err == nil {
					_, err = port.Receive(packets)
				}
				if err != nil || packets[0].Lost {
					t.Fatalf("%s does not answer: %v", name, err)
				}
				if answer := packets[0].MAD; answer.Status() == 0 {
					tables[name] = append(tables[name], answer.Data()[:]...)
				}
			}
		}
	}
	return tables
}

// keysOn spells each P_Key table. Those of external switch ports, where order means nothing, are sorted.
func keysOn(t *testing.T, l *lab.Lab, inOrder bool) map[string]string {
	tables := map[string]string{}
	for place, table := range query(t, l, mad.AttrPKeyTable, func(port uint32) []uint32 { return []uint32{port << 16, port<<16 | 1} }) {
		var keys []string
		for key := range slices.Chunk(table, 2) {
			keys = append(keys, strings.Replace(hex.EncodeToString(key), "0000", "-", 1))
		}
		if !inOrder || place[0] == 'S' && !strings.HasSuffix(place, "/0") {
			keys = slices.DeleteFunc(slices.Sorted(slices.Values(keys)), func(key string) bool { return key == "-" })
		}
		tables[place] = strings.TrimRight(strings.Join(keys, " "), " -")
	}
	return tables
}

func lanesOn(t *testing.T, l *lab.Lab) map[mad.Attr]map[string][]byte {
	return map[mad.Attr]map[string][]byte{
		mad.AttrSLToVL: query(t, l, mad.AttrSLToVL, func(port uint32) []uint32 {
			return []uint32{port, 1<<8 | port, 2<<8 | port, 3<<8 | port, 4<<8 | port}
		}),
		mad.AttrVLArbitration: query(t, l, mad.AttrVLArbitration, func(port uint32) []uint32 { return []uint32{1<<16 | port, 3<<16 | port} }),
	}
}

func TestPortsHoldTheSameKeysAsUnderOpenSM(t *testing.T) {
	var many strings.Builder
	for key := range 40 {
		fmt.Fprintf(&many, "P%d=%#x : 0x201=full, 0x301 ;\n", key, 0xf0+key)
	}
	for name, test := range map[string]struct {
		file      string
		allowBoth bool
	}{
		"keywords": {file: `Default=0xffff, ipoib : ALL, ALL_SWITCHES=full, SELF=full ;
			A=0x10 : ALL_CAS=full, 0x201=limi ; B=0x8020 : ALL_ROUTERS=ful, SELF, 1536 ;
			C=0x30 : 0x301=both, NONE, 0x999 ; D=0x40 : ;`},
		"split and generated": {file: `First : 0x201=full ;
			Share = 0x80 , defmember=full : 0x201, 0x301 ;
			Share = 0x80 : 0x401, 0x301 ;
			Other=0x80, defmember=full : 0x101=limited ;
			: 0x301 ;
			First : 0x401 ;
			0x300 : SELF=full ; 0x300 : ALL=limited ;`},
		"groups and indx0": {file: `A=0x10, indx0, ipoib, mtu=4, rate=3, sl=0, scope=2 :
				mgid=ff12:601b::16 # routers
				mgid=ff12::1,sl=1,Q_Key=0xDEADBEEF
				0x201=full
				0x301 ;
			B=0x20 : ALL ;`},
		"several blocks": {file: many.String()},
		"both": {allowBoth: true, file: `Default=0x7fff : ALL_CAS=both, 0x301=limited ;
			A=0x10, defmember=both : 0x201, 0x301, 0x401 ; A=0x10 : 0x301=full, ALL_ROUTERS=limited ;`},
	} {
		t.Run(name, func(t *testing.T) {
			args := []string{"-F", os.DevNull, "-P", textfiletest.Write(t, "p.conf", test.file+"\n")}
			if test.allowBoth {
				args = append(args, "-W")
			}
			// With -W, OpenSM leaves slot 0 empty.
			want := keysOn(t, bringUp(t, "opensm", args...), !test.allowBoth)
			if diff := cmp.Diff(want, keysOn(t, bringUp(t, "weft", args...), !test.allowBoth)); diff != "" {
				t.Errorf("- OpenSM, + weft:\n%s", diff)
			}
			if !strings.Contains(want["H1/1"], " ") {
				t.Errorf("OpenSM did not take the file: %v", want)
			}
		})
	}
}

func TestQoSTablesEqualOpenSMs(t *testing.T) {
	untouched := lanesOn(t, bringUp(t, "weft"))
	for name, options := range map[string]string{
		"defaults": "",
		"for all":  "qos_sl2vl 0,1,2,3,0,1,2,3,0,1,2,3,0,1,2,15\nqos_vlarb_high 0:0,1:192\nqos_vlarb_low 0:64,2:32,3:16\n",
		"by kind": `qos_sl2vl 1,2,3
			qos_ca_sl2vl 7,6,5,4,3,2,1,0,8,9,10,11,12,13,14,15
			qos_sw0_sl2vl 2,2,2,2,2,2,2,2,2,2,2,2,2,2,2,2
			qos_rtr_sl2vl 0,15,1
			qos_ca_vlarb_low 9:1,1:2,2:3,3:4,4:5,5:6,6:7,7:8,0:9
			qos_swe_vlarb_high 3:255
			qos_sw0_vlarb_low 1:1
			qos_rtr_vlarb_high 2:20
			`,
	} {
		t.Run(name, func(t *testing.T) {
			path := textfiletest.Write(t, "o.conf", options)
			want := lanesOn(t, bringUp(t, "opensm", "-Q", "-F", path))
			if diff := cmp.Diff(want, lanesOn(t, bringUp(t, "weft", "-Q", "-F", path))); diff != "" {
				t.Errorf("- OpenSM, + weft:\n%s", diff)
			}
			for attr, tables := range want {
				// ibsim starts with OpenSM's defaults.
				if options != "" && cmp.Equal(tables, untouched[attr]) {
					t.Errorf("%s is the same without QoS", attr)
				}
			}
		})
	}
}
