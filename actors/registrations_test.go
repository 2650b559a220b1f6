package actors_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/sa/record"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
	"github.com/weft-sm/weft/internal/testkit/simhost"
)

// registrations is what two hosts have told the SA, and never tell it again.
type registrations struct {
	f                *daemontest.Fabric
	receiver, sender *simhost.Client
	broadcast, group record.Member
	service          record.Service
	// told counts the hosts, other than the manager's, that were told to register again.
	told atomic.Int32
}

func register(t *testing.T, f *daemontest.Fabric) *registrations {
	dial := func(host int) *simhost.Client {
		c, err := simhost.Dial(f.Fabric, hostPort(f, host))
		must(t, err)
		t.Cleanup(c.Close)
		return c
	}
	r := &registrations{f: f, receiver: dial(5), sender: dial(13)}
	var err error
	r.broadcast, err = r.receiver.JoinBroadcast(0x7fff)
	must(t, err)
	mgid := record.IPoIBGroup(record.LinkScope, record.SignatureIPv4, 0x7fff, 77)
	r.group, err = r.receiver.Join(r.broadcast, mgid, record.JoinFull)
	must(t, err)
	_, err = r.sender.Join(r.broadcast, mgid, record.JoinSendOnly)
	must(t, err)

	r.service.SetID(7)
	r.service.SetPKey(0xffff)
	*r.service.GID() = r.receiver.GID()
	_, err = r.receiver.Ask(record.NewRequest(mad.Set, record.AttrService, record.ServiceID|record.ServiceGID|record.ServicePKey, r.service[:]), time.Second)
	must(t, err)
	inform := record.NewInform(record.TrapGroupCreated, true)
	_, err = r.receiver.Ask(record.NewRequest(mad.Set, record.AttrInformInfo, 0, inform[:]), time.Second)
	must(t, err)
	f.OnReregister(func(e topology.End) {
		if e != f.Design.Origin {
			r.told.Add(1)
		}
	})
	pass(time.Second)
	return r
}

// stand fails the test unless they all still work, and no host has been disturbed.
func (r *registrations) stand(t *testing.T) {
	t.Helper()
	r.f.Verify()
	if r.told.Load() > 0 {
		t.Errorf("%d hosts were told to register again", r.told.Load())
	}
	services, err := r.sender.Ask(record.NewRequest(mad.GetTable, record.AttrService, record.ServiceID, r.service[:]), time.Second)
	if len(services) != 1 {
		t.Errorf("the service is gone: %v", err)
	}
	// A new group has every multicast table written again, and is announced.
	heard := len(r.receiver.Notices())
	_, err = r.sender.Join(r.broadcast, record.IPoIBGroup(record.LinkScope, record.SignatureIPv4, 0x7fff, 78), record.JoinFull)
	must(t, err)
	if pass(time.Second); len(r.receiver.Notices()) == heard {
		t.Error("the subscription is gone")
	}
	got := r.f.Trace(hostPort(r.f, 13), sim.Probe{LID: r.group.MLID(), PKey: 0xffff}).Receivers
	if len(got) != 1 || got[0] != hostPort(r.f, 5) {
		t.Errorf("the packets of the send-only member reach %v", got)
	}
}

// stalling is a port whose next Send takes some time.
type stalling struct {
	hw.Transport
	stall *atomic.Int64
}

func (s stalling) Send(packets []hw.Packet) error {
	time.Sleep(time.Duration(s.stall.Swap(0)))
	return s.Transport.Send(packets)
}

func TestRegistrationsOutliveTheManagersOwnTrouble(t *testing.T) {
	for _, kind := range []string{"sweeper", "election"} {
		onFakeClock(t, "the "+kind+" actor panics", func(t *testing.T) {
			f, d := daemontest.Up(t, smallTree)
			r := register(t, f)
			d.Crash(kind, 0)
			pass(time.Minute)
			r.stand(t)
		})
	}
	onFakeClock(t, "a phase passes its deadline", func(t *testing.T) {
		f, stall := cold(t, smallTree, sim.Options{}), new(atomic.Int64)
		f.Wrap = func(inner hw.Transport) hw.Transport { return stalling{inner, stall} }
		d := start(f)
		d.WaitUp()
		r := register(t, f)
		stall.Store(int64(3 * time.Minute))
		wantText(t, d.Resweep(t.Context(), true), "deadline")
		pass(3 * time.Minute)
		r.stand(t)
	})
}

func TestABounceOfTheManagersOwnLinkDisturbsNobody(t *testing.T) {
	for name, looks := range map[string]bool{"unseen": false, "seen by a sweep": true} {
		onFakeClock(t, name, func(t *testing.T) {
			f, d := daemontest.Up(t, smallTree)
			r := register(t, f)
			probe := sim.Probe{LID: r.group.MLID(), PKey: 0xffff}
			f.Filter(afterEachSet(t, func() error {
				if len(f.Trace(hostPort(f, 13), probe).Receivers) != 1 {
					return fmt.Errorf("group %#x is interrupted", probe.LID)
				}
				return nil
			}))
			f.Cut(f.Design.Origin)
			if looks {
				wantText(t, d.Resweep(t.Context(), true), "no link")
			}
			pass(200 * time.Millisecond)
			f.Restore(f.Design.Origin)
			pass(time.Minute)
			r.stand(t)
		})
	}
}

func TestASlowHostIsToldToRegisterAgainOnlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := cold(t, smallTree, wired)
		mustOnce(t, f, statedir.Memory())
		slow, told := hostPort(f, 9), map[topology.End]int{}
		f.OnReregister(func(e topology.End) { told[e]++ })
		// The host takes 150 ms over it, which is within the timeout.
		f.Wrap = func(inner hw.Transport) hw.Transport {
			lid := f.PortInfo(slow).LID()
			return delaying(inner, 150*time.Millisecond, func(m mad.MAD) bool {
				info := (*mad.PortInfo)(m.Data())
				return m.Attr() == mad.AttrPortInfo && info.ClientReregister() && info.LID() == lid
			})
		}
		start(f).WaitUp()
		pass(time.Second)
		for _, host := range simhost.Adapters(f.Design) {
			if told[host] != 1 {
				t.Errorf("%s was told %d times", f.Design.Nodes[host.Node].Description, told[host])
			}
		}
	})
}

// A delayed port receives some packets late.
type delayed struct {
	hw.Transport
	inbox  chan hw.Packet
	closed chan struct{}
}

func delaying(inner hw.Transport, by time.Duration, which func(mad.MAD) bool) hw.Transport {
	d := delayed{inner, make(chan hw.Packet, 1000), make(chan struct{})}
	go func() {
		defer close(d.closed)
		for {
			packets := make([]hw.Packet, 1)
			_, err := inner.Receive(packets)
			switch {
			case err != nil:
				return
			case which(packets[0].MAD):
				time.AfterFunc(by, func() { d.inbox <- packets[0] })
			default:
				d.inbox <- packets[0]
			}
		}
	}()
	return d
}

func (d delayed) Receive(packets []hw.Packet) (int, error) {
	select {
	case packets[0] = <-d.inbox:
		return 1, nil
	case <-d.closed:
		return 0, hw.ErrClosed
	}
}
