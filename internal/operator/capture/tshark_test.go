package capture_test

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"math/rand/v2"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/internal/sa/record"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
	"github.com/weft-sm/weft/internal/testkit/lab"
	"github.com/weft-sm/weft/internal/testkit/simhost"
)

const mKey, smKey, saKey, serviceKey, wrongKey = 0x5ec2e7a1a1a1a1a1, 0x5ec2e7b2b2b2b2b2, 0x5ec2e7c3c3c3c3c3, 0x5ec2e7d4d4d4d4d4, 0x5ec2e7e5e5e5e5e5

// live captures a master through a bring-up with keys and QoS, a standby's polls, traps, counters and every flow of the SA.
func live(t *testing.T) (path string) {
	path = filepath.Join(t.TempDir(), "live.pcap")
	file := create(t, path, 1<<26)
	f := daemontest.NewFabric(t, daemontest.Load(t, "fattree2:4"), sim.Options{})
	hosts := simhost.Adapters(f.Design)
	keys := []string{fmt.Sprint("m_key ", uint64(mKey)), fmt.Sprint("sm_key ", uint64(smKey)), fmt.Sprint("sa_key ", uint64(saKey))}
	f.Wrap = file.Tap
	master := f.Start(hosts[0], statedir.Memory(), append(keys, "qos TRUE", "sm_priority 5")...)
	master.WaitUp()
	f.Wrap = nil
	standby := f.Start(hosts[1], statedir.Memory(), keys...)
	standby.Until("it stands by", func() bool { return standby.Status.State().SM == mad.SMStandby })
	fleet := simhost.Start(f.Fabric, simhost.Options{Ports: hosts[3:], Peers: 2})
	defer fleet.Stop()
	must(t, fleet.Settle(hosts[3:], time.Minute))
	must(t, master.Counters.Request(t.Context()))

	client, err := simhost.Dial(f.Fabric, hosts[2])
	must(t, err)
	defer client.Close()
	ask := func(method mad.Method, attr mad.Attr, mask record.Mask, template []byte) {
		request := record.NewRequest(method, attr, mask, template)
		request.SetKey(saKey)
		if answer, err := client.Ask(request, time.Minute); err != nil || len(answer) == 0 {
			t.Errorf("method %#x of attribute %#x: %d records, %v", method, uint16(attr), len(answer), err)
		}
	}
	var service record.Service
	*service.GID() = client.GID()
	service.SetID(7)
	service.SetPKey(record.DefaultPKey)
	service.SetLease(record.Forever)
	be.PutUint64(service.Key()[8:], serviceKey)
	for id := range uint64(3) { // so that their table has several segments
		service.SetID(id)
		ask(mad.Set, record.AttrService, record.ServiceID|record.ServiceGID|record.ServicePKey|record.ServiceLease|record.ServiceKey, service[:])
	}
	inform := record.NewInform(record.Any, true)
	ask(mad.Set, record.AttrInformInfo, 0, inform[:])
	alias := be.AppendUint64(append(be.AppendUint16(nil, f.PortInfo(hosts[2]).LID()), make([]byte, 14)...), 0x1234)
	ask(mad.Set, record.AttrGUIDInfo, 1|2|1<<5, append(alias, make([]byte, 48)...))
	gid := client.GID()
	ask(mad.GetMulti, record.AttrMultiPath, record.MultiPathCounts, slices.Concat([]byte{15: 1, 1, 23: 0}, gid[:], gid[:]))
	for attr, c := range components {
		template, mask := make([]byte, c.layout.Size), record.Mask(0)
		if attr == record.AttrPath {
			*(*record.Path)(template).SGID(), mask = gid, record.PathSGID|record.PathCount
			(*record.Path)(template).SetCount(1)
		}
		ask(mad.GetTable, attr, mask, template)
	}
	broadcast, err := client.JoinBroadcast(record.DefaultPKey)
	must(t, err)
	must(t, client.Leave(*broadcast.MGID(), record.JoinFull))

	// A Set with a wrong key comes back to the manager in trap 256, and from there to the subscriber.
	intruder, err := f.Attach(hosts[2])
	must(t, err)
	set := make(mad.MAD, mad.Size)
	set.Init(mad.ClassDirected, mad.Set, mad.AttrPortInfo, 0)
	set.SetRoute("\x01")
	set.SetMKey(wrongKey)
	must(t, intruder.Send([]hw.Packet{{MAD: set, Peer: hw.Address{LID: mad.PermissiveLID}}}))
	for start := time.Now(); !slices.ContainsFunc(client.Notices(), func(n record.Notice) bool { return n.Trap().Number() == mad.TrapBadMKey }); time.Sleep(time.Millisecond) {
		if time.Since(start) > time.Minute {
			t.Fatal("trap 256 was not reported")
		}
	}
	master.Stop()
	file.Close()
	return path
}

func TestNoKeyReachesTheFile(t *testing.T) {
	content, err := os.ReadFile(live(t))
	must(t, err)
	if i := bytes.Index(content, []byte{0x5e, 0xc2, 0xe7}); i >= 0 {
		t.Errorf("the file has a key: % x", content[i-64:i+8])
	}
}

// scrambled captures each kind of MAD again with random fields, since a real fabric leaves many at zero.
func scrambled(t *testing.T, real []mad.MAD) (path string) {
	path = filepath.Join(t.TempDir(), "scrambled.pcap")
	file, random, seen := create(t, path, 1<<26), rand.NewChaCha8([32]byte{}), map[[2]int]bool{}
	for _, m := range real {
		kind := [2]int{int(m.Class()), int(m.Attr())}
		for i := 0; i < 20 && !seen[kind] && m.Attr() != mad.AttrNodeDescription; i++ {
			m, peer := slices.Clone(m), hw.Address{LID: 9, QP: 1}
			if _, _ = random.Read(m[56:]); m.Class() == mad.ClassSA {
				record.Message{MAD: m}.SetSegmented(false)
				peer.GRH.Present = i%2 == 0
			}
			if m.Attr() == record.AttrMultiPath {
				m[mad.SAHeaderSize+15], m[mad.SAHeaderSize+16] = byte(i%5), byte(i%7) // as many GIDs as fit
			}
			must(t, file.Tap(nowhere{}).Send([]hw.Packet{{MAD: m, Peer: peer}}))
		}
		seen[kind] = true
	}
	file.Close()
	return path
}

func TestWiresharkAgreesOnEveryField(t *testing.T) {
	lab.Require(t, "tshark")
	path := live(t)
	real := read(t, path)
	names := compare(t, path, real)
	path = scrambled(t, real)
	compare(t, path, read(t, path))
	t.Logf("%d fields agree in %d packets", len(names), len(real))
	for attr := range components {
		if !slices.ContainsFunc(real, func(m mad.MAD) bool { return m.Class() == mad.ClassSA && m.Attr() == attr && m.Method().IsResponse() }) {
			t.Errorf("the capture has no record %#x", uint16(attr))
		}
	}
	for _, name := range []string{"sminfo.smstate", "notice.issuerlid", "multicastforwardingtable.portmask", "vlarbitrationtable.vl", "portcounters.vl15dropped"} {
		if !slices.Contains(names, name) {
			t.Errorf("the capture has no %s", name)
		}
	}
}

// compare returns the names of the fields that it has compared.
func compare(t *testing.T, path string, mads []mad.MAD) []string {
	decodings, wanted := make([]decoding, len(mads)), map[string]bool{}
	for i, m := range mads {
		decodings[i] = decode(m)
		for name := range decodings[i] {
			wanted[strings.TrimPrefix(name, "also ")] = true
		}
	}
	names, args := slices.Sorted(maps.Keys(wanted)), []string{"-r", path, "-T", "fields", "-e", "_ws.malformed"}
	for _, name := range names {
		args = append(args, "-e", "infiniband."+name)
	}
	out, err := exec.Command("tshark", args...).Output()
	if failure, ok := errors.AsType[*exec.ExitError](err); ok {
		t.Fatalf("tshark: %s", failure.Stderr)
	}
	must(t, err)
	lines, wrong := strings.Split(strings.TrimSuffix(string(out), "\n"), "\n"), map[string]bool{}
	if len(lines) != len(mads) {
		t.Fatalf("Wireshark finds %d of %d packets", len(lines), len(mads))
	}
	for i, line := range lines {
		cells := strings.Split(line, "\t")
		if cells[0] != "" {
			t.Errorf("packet %d of class %#x attribute %#x: %s", i+1, mads[i].Class(), uint16(mads[i].Attr()), cells[0])
		}
		for name, ours := range decodings[i] {
			theirs := cells[1+slices.Index(names, strings.TrimPrefix(name, "also "))]
			if !agrees(ours, theirs) && !wrong[name] {
				wrong[name] = true
				t.Errorf("%s, packet %d of class %#x attribute %#x: %s is %x for weft, and %q for Wireshark", filepath.Base(path), i+1, mads[i].Class(), uint16(mads[i].Attr()), name, ours, theirs)
			}
		}
	}
	return names
}

func agrees(ours any, theirs string) bool {
	number := new(big.Int)
	switch v := ours.(type) {
	case string:
		return v == theirs
	case path:
		return len(theirs) > 2 && strings.HasPrefix(theirs[2:], hex.EncodeToString(v))
	case []any:
		return slices.EqualFunc(v, strings.Split(theirs, ","), agrees)
	case bool:
		return v == (theirs == "True" || agrees(1, theirs)) && theirs != ""
	case *record.GID:
		number.SetBytes(v[:])
	case *big.Int:
		number = v
	default:
		number.SetUint64(reflect.ValueOf(v).Convert(reflect.TypeFor[uint64]()).Uint())
	}
	if gid, err := netip.ParseAddr(theirs); err == nil {
		theirs = "0x" + hex.EncodeToString(gid.AsSlice())
	} else if len(theirs) == 32 {
		theirs = "0x" + theirs
	}
	parsed, ok := new(big.Int).SetString(theirs, 0)
	return ok && parsed.Cmp(number) == 0
}
