//go:build guest

// These tests need the real ib_umad and change the machine's devices.
// test/kernel/run runs them in a virtual machine.

package umad

import (
	"bytes"
	"errors"
	"net/netip"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
)

// RoCE has no QP0, so only the SA's class can be tried on it.
var (
	serverAgent = managerAgents[2]
	clientAgent = agent{name: "SA client", class: mad.ClassSA}
)

// self is the port's own address, the second entry of its GID table. It is IPv6 because
// the kernel matches a response by its GRH, which RoCE over IPv4 lacks.
var self = hw.Address{QP: 1, GRH: hw.GRH{
	Present: true, GID: netip.MustParseAddr("2001:db8::1").As16(), GIDIndex: 1, HopLimit: 64,
}}

func run(t *testing.T, command string) {
	t.Helper()
	words := strings.Fields(command)
	if out, err := exec.Command(words[0], words[1:]...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", command, err, out)
	}
}

// addRxe makes a software RoCE port on a dummy interface.
func addRxe(t *testing.T) port {
	run(t, "ip link set lo up")
	run(t, "ip link add cable up type dummy")
	run(t, "ip address add 2001:db8::1/64 dev cable nodad")
	run(t, "rdma link add rxe0 type rxe netdev cable")
	t.Cleanup(func() {
		_ = exec.Command("rdma", "link", "delete", "rxe0").Run() // one test has removed it
		run(t, "ip link delete cable")
	})
	ports, err := listPorts(linux.sysfs)
	if err != nil || len(ports) != 1 {
		t.Fatalf("ports %v: %v", ports, err)
	}
	return ports[0]
}

func openAs(t *testing.T, p port, a agent) hw.Transport {
	opened, err := linux.openPort(pairOf(nil, p), []agent{a})
	must(t, err)
	watchdog := time.AfterFunc(20*time.Second, func() { opened.Close() })
	t.Cleanup(func() { watchdog.Stop(); opened.Close() })
	return opened
}

func receiveOne(t *testing.T, from hw.Transport) hw.Packet {
	t.Helper()
	packets := make([]hw.Packet, 1)
	_, err := from.Receive(packets)
	must(t, err)
	return packets[0]
}

func ask(t *testing.T, from hw.Transport, m mad.MAD, tid uint64, timeout time.Duration) {
	t.Helper()
	m.SetTID(tid)
	must(t, from.Send([]hw.Packet{{MAD: m, Peer: self, Timeout: timeout}}))
}

func TestRxeIsListedInSysfsAndPassedOver(t *testing.T) {
	if p := addRxe(t); p.String() != "rxe0 port 1" || !p.linked || p.guid == 0 {
		t.Errorf("sysfs gave %#v", p)
	}
	_, err := Open(Options{})
	wantError(t, err, "rxe0 port 1 is Ethernet")
}

func TestRxeRefusedRegistrationsAreExplained(t *testing.T) {
	p := addRxe(t)
	_, err := linux.openPort(pairOf(nil, p), managerAgents)
	wantError(t, err, "/dev/infiniband/umad0", "SMP agent", "lacks a management queue pair")
	first := openAs(t, p, serverAgent)
	_, err = linux.openPort(pairOf(nil, p), []agent{serverAgent})
	wantError(t, err, "/dev/infiniband/umad0", "another subnet manager")
	must(t, first.Close())
	openAs(t, p, serverAgent)
}

func TestRxeHeaderCarriesAddressAndPKeyIndex(t *testing.T) {
	p := addRxe(t)
	server, client := openAs(t, p, serverAgent), openAs(t, p, clientAgent)
	ask(t, client, message(mad.ClassSA, mad.Get, mad.Size), 7, time.Minute)
	request := receiveOne(t, server)
	// With the short header that has no P_Key index, the MAD would be 8 bytes out of place.
	if from := request.Peer; request.MAD.Check() != nil || len(request.MAD) != mad.Size || uint32(request.MAD.TID()) != 7 ||
		from.QP != 1 || from.PKeyIndex != 0 || !from.GRH.Present || from.GRH.GID != self.GRH.GID {
		t.Fatalf("request %+v", request)
	}
	request.MAD.Respond(0)
	must(t, server.Send([]hw.Packet{request}))
	if response := receiveOne(t, client); !bytes.Equal(response.MAD, request.MAD) {
		t.Errorf("response %+v", response)
	}
}

func TestRxeTimeoutComesBackLostAndALateResponseIsDropped(t *testing.T) {
	p := addRxe(t)
	server, client := openAs(t, p, serverAgent), openAs(t, p, clientAgent)
	ask(t, client, message(mad.ClassSA, mad.Get, mad.Size), 1, 50*time.Millisecond)
	if lost := receiveOne(t, client); !lost.Lost || lost.MAD.Method() != mad.Get || uint32(lost.MAD.TID()) != 1 {
		t.Fatalf("got %+v", lost)
	}
	ask(t, client, message(mad.ClassSA, mad.Get, mad.Size), 2, time.Minute)
	for tid := range uint32(2) {
		request := receiveOne(t, server)
		if uint32(request.MAD.TID()) != tid+1 {
			t.Fatalf("the kernel sent %#x again", request.MAD.TID())
		}
		request.MAD.Respond(0)
		must(t, server.Send([]hw.Packet{request}))
	}
	if response := receiveOne(t, client); response.Lost || uint32(response.MAD.TID()) != 2 {
		t.Errorf("got %+v", response)
	}
}

func TestRxeReportGetsItsResponse(t *testing.T) {
	p := addRxe(t)
	server := openAs(t, p, serverAgent)
	subscriber := openAs(t, p, agent{name: "subscriber", class: mad.ClassSA, methods: []mad.Method{mad.Report}})
	ask(t, server, message(mad.ClassSA, mad.Report, mad.Size), 9, time.Minute)
	report := receiveOne(t, subscriber)
	report.MAD.Respond(0)
	must(t, subscriber.Send([]hw.Packet{report}))
	if response := receiveOne(t, server); response.MAD.Method() != mad.ReportResp || uint32(response.MAD.TID()) != 9 {
		t.Errorf("got %+v", response)
	}
}

func TestRxeTablesOfManySegmentsArriveWhole(t *testing.T) {
	p := addRxe(t)
	server, client := openAs(t, p, serverAgent), openAs(t, p, clientAgent)
	for _, size := range []int{0, 64, 200, 201, 100_000} {
		ask(t, client, message(mad.ClassSA, mad.GetTable, mad.Size), uint64(size), time.Minute)
		request := receiveOne(t, server)
		answer := hw.Packet{MAD: table(mad.GetTableResp, mad.SAHeaderSize+size), Peer: request.Peer}
		answer.MAD.SetTID(request.MAD.TID())
		// The second copy is what a client's retransmission provokes.
		must(t, server.Send([]hw.Packet{answer, answer}))
		if got := receiveOne(t, client).MAD; !bytes.Equal(got[mad.SAHeaderSize:], answer.MAD[mad.SAHeaderSize:]) {
			t.Errorf("a table of %d bytes arrived as %d", size, len(got)-mad.SAHeaderSize)
		}
	}
}

func TestRxeRemovalEndsEveryCall(t *testing.T) {
	server := openAs(t, addRxe(t), serverAgent)
	received := make(chan error)
	go func() {
		_, err := server.Receive(make([]hw.Packet, 1))
		received <- err
	}()
	run(t, "rdma link delete rxe0")
	first := <-received
	_, again := server.Receive(make([]hw.Packet, 1))
	sent := server.Send([]hw.Packet{{MAD: message(mad.ClassSA, mad.Get, mad.Size), Peer: self}})
	for i, err := range []error{first, again, sent, server.SetIsSM(true)} {
		if !errors.Is(err, hw.ErrGone) {
			t.Errorf("call %d: %v", i, err)
		}
	}
	must(t, server.Close())
}
