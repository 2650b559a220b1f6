package ibsim_test

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/testkit/lab"
)

const star = "testdata/star.net"

func dial(t testing.TB, l *lab.Lab, host string) hw.Transport {
	t.Helper()
	transport, err := l.Dial(host)
	must(t, err)
	t.Cleanup(func() { transport.Close() })
	return transport
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func gets(count int, route string, attr mad.Attr) []hw.Packet {
	packets := make([]hw.Packet, count)
	for i := range packets {
		m := make(mad.MAD, mad.Size)
		m.Init(mad.ClassDirected, mad.Get, attr, 0)
		m.SetRoute(route)
		m.SetTID(uint64(i))
		packets[i] = hw.Packet{MAD: m, Peer: hw.Address{LID: mad.PermissiveLID}, Timeout: time.Second}
	}
	return packets
}

func receive(t testing.TB, transport hw.Transport) hw.Packet {
	t.Helper()
	packets := make([]hw.Packet, 1)
	_, err := transport.Receive(packets)
	must(t, err)
	return packets[0]
}

func get(t testing.TB, transport hw.Transport, route string, attr mad.Attr) hw.Packet {
	t.Helper()
	must(t, transport.Send(gets(1, route, attr)))
	return receive(t, transport)
}

func TestLocalPortIsTheOneThatAnswersAtZeroHops(t *testing.T) {
	l := lab.Ibsim(t, star)
	for _, host := range []string{"", "beta", "hub"} {
		transport := dial(t, l, host)
		info := (*mad.NodeInfo)(get(t, transport, "", mad.AttrNodeInfo).MAD.Data())
		if local := transport.LocalPort(); local.GUID != info.PortGUID() || local.Number != info.LocalPort() {
			t.Errorf("%q: %+v, but NodeInfo has GUID %#x and port %d", host, local, info.PortGUID(), info.LocalPort())
		}
	}
}

func TestDialNamesWhatIsWrong(t *testing.T) {
	l := lab.Ibsim(t, star)
	for host, want := range map[string]string{"gamma": `no node "gamma"`, strings.Repeat("x", 32): "at most 31 bytes"} {
		if _, err := l.Dial(host); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Dial(%q) = %v, want %q", host, err, want)
		}
	}
}

func TestUnroutableRequestComesBackLost(t *testing.T) {
	l := lab.Ibsim(t, star)
	transport := dial(t, l, "alpha")
	if get(t, transport, "\x01\x02", mad.AttrNodeInfo).Lost {
		t.Fatal("lost on a whole fabric")
	}
	must(t, l.Console(`Unlink "hub"[2]`))
	if !get(t, transport, "\x01\x02", mad.AttrNodeInfo).Lost {
		t.Error("answered across a cut cable")
	}
}

func TestOneTransportAnswersAnother(t *testing.T) {
	l := lab.Ibsim(t, star)
	asker, manager := dial(t, l, "alpha"), dial(t, l, "beta")
	must(t, manager.SetIsSM(true))
	must(t, asker.Send(gets(2, "\x01\x02", mad.AttrSMInfo)))
	first, second := receive(t, manager), receive(t, manager)
	first.MAD.Respond(0)
	first.MAD.Data()[0] = 42
	must(t, manager.Send([]hw.Packet{first}))
	if reply := receive(t, asker); reply.Lost || reply.MAD.Data()[0] != 42 {
		t.Errorf("reply = %+v", reply)
	}

	must(t, l.Console(`Unlink "hub"[1]`))
	second.MAD.Respond(0)
	must(t, manager.Send([]hw.Packet{second}))
	if next := get(t, manager, "", mad.AttrNodeInfo); next.Lost {
		t.Errorf("an undelivered reply passed for a lost request: %+v", next)
	}
}

func TestCloseClearsIsSMAndFreesTheSlot(t *testing.T) {
	l := lab.Ibsim(t, star)
	observer := dial(t, l, "alpha")
	isSM := func() bool {
		const isSMByte, isSMBit = 23, 0x02
		return get(t, observer, "\x01\x02", mad.AttrPortInfo).MAD.Data()[isSMByte]&isSMBit != 0
	}
	for range 12 {
		manager := dial(t, l, "beta")
		must(t, manager.SetIsSM(true))
		must(t, dial(t, l, "beta").Close()) // another client of the port leaves the flag alone
		before := isSM()
		must(t, manager.Close())
		if after := isSM(); !before || after {
			t.Fatalf("IsSM is %t before Close and %t after", before, after)
		}
	}
}

func TestSendingWithoutReceivingWedgesNothing(t *testing.T) {
	transport := dial(t, lab.Ibsim(t, star), "alpha")
	const count = 3000 // the sockets hold a few hundred
	must(t, transport.Send(gets(count, "\x01", mad.AttrNodeInfo)))
	must(t, transport.SetIsSM(false))
	for i := range uint32(count) {
		if tid := uint32(receive(t, transport).MAD.TID()); tid != i {
			t.Fatalf("reply %d has TID %d", i, tid)
		}
	}
	must(t, transport.Send(gets(300, "\x01", mad.AttrNodeInfo)))
	must(t, transport.Close())
}

func TestSAMessagesKeepTheirLengthUpToOneMAD(t *testing.T) {
	l := lab.Ibsim(t, star, "opensm")
	openSM, err := l.StartOpenSM("alpha", "--once")
	must(t, err)
	must(t, openSM.WaitFor("SUBNET UP", time.Minute))
	<-openSM.Exited()
	manager, asker := dial(t, l, "alpha"), dial(t, l, "beta")
	must(t, manager.SetIsSM(true))
	lid := (*mad.PortInfo)(get(t, asker, "\x01\x01", mad.AttrPortInfo).MAD.Data()).LID()
	for _, length := range []int{mad.SAHeaderSize, 1000} {
		query := make(mad.MAD, mad.Size)
		query.Init(mad.ClassSA, mad.GetTable, 0x11, 0)
		must(t, asker.Send([]hw.Packet{{MAD: query, Peer: hw.Address{LID: lid, QP: 1}}}))
		reply := receive(t, manager)
		for reply.MAD.Class() != mad.ClassSA { // setting IsSM raised a trap
			reply = receive(t, manager)
		}
		reply.MAD.Respond(0)
		reply.MAD = append(reply.MAD[:mad.SAHeaderSize], bytes.Repeat([]byte{7}, length-mad.SAHeaderSize)...)
		must(t, manager.Send([]hw.Packet{reply}))
		want := reply.MAD[:min(length, asker.LocalPort().MaxMessage)]
		if got := receive(t, asker); !bytes.Equal(got.MAD, want) || got.Peer != (hw.Address{LID: lid, QP: 1}) {
			t.Errorf("%d bytes arrived as %d from %+v", length, len(got.MAD), got.Peer)
		}
	}
}

func TestEveryCallEndsWhenTheTransportOrSimulatorDoes(t *testing.T) {
	for want, end := range map[error]func(*lab.Lab, hw.Transport){
		hw.ErrClosed: func(_ *lab.Lab, transport hw.Transport) { must(t, transport.Close()) },
		hw.ErrGone:   func(l *lab.Lab, _ hw.Transport) { l.Simulator().Kill() },
	} {
		l := lab.Ibsim(t, star)
		transport, received := dial(t, l, ""), make(chan error)
		go func() {
			_, err := transport.Receive(make([]hw.Packet, 1))
			received <- err
		}()
		end(l, transport)
		for i, err := range []error{<-received, transport.Send(gets(1, "", mad.AttrNodeInfo)), transport.SetIsSM(true)} {
			if !errors.Is(err, want) {
				t.Errorf("call %d: %v, want %v", i, err, want)
			}
		}
	}
}

// pipeline keeps window requests in flight until count are answered.
func pipeline(t testing.TB, transport hw.Transport, requests, replies []hw.Packet, count int) {
	must(t, transport.Send(requests[:min(len(requests), count)]))
	for unsent := count - len(requests); count > 0; {
		n, err := transport.Receive(replies)
		must(t, err)
		must(t, transport.Send(requests[:max(0, min(n, unsent))]))
		count, unsent = count-n, unsent-n
	}
}

func TestPacketsAllocateNothing(t *testing.T) {
	transport := dial(t, lab.Ibsim(t, star), "")
	requests, replies := gets(64, "\x01", mad.AttrNodeInfo), gets(64, "", 0)
	if n := testing.AllocsPerRun(5, func() { pipeline(t, transport, requests, replies, 500) }); n > 0 {
		t.Errorf("%v allocations for 500 packets", n)
	}
}

func BenchmarkPipeline(b *testing.B) {
	transport := dial(b, lab.Ibsim(b, star), "")
	for _, window := range []int{1, 16, 64, 128} {
		b.Run(fmt.Sprint("window=", window), func(b *testing.B) {
			pipeline(b, transport, gets(window, "\x01", mad.AttrNodeInfo), gets(window, "", 0), b.N)
		})
	}
}
