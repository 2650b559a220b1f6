package audit

import (
	"slices"
	"sync"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/internal/subnet"
)

// A standIn answers for another manager in the copy. It writes nothing, and has weft's SM_Key and the ports' M_Keys.
type standIn struct {
	port hw.Transport
	mKey uint64

	mu   sync.Mutex
	info mad.SMInfo
	// back is the route to whoever has asked last.
	back []byte
}

// standIn puts one at each other manager's port, and returns the master's handover. The others take no part.
func (r *rehearsal) standIn(fabric *sim.Fabric) (handOver func(), err error) {
	handOver = func() {}
	masters := slices.DeleteFunc(r.masters(), func(e subnet.End) bool { return e == r.net.Local })
	for _, e := range r.managerPorts {
		if e == r.net.Local {
			continue
		}
		s, state := &standIn{mKey: r.net.Port(r.net.Local).Info.MKey()}, mad.SMNotActive
		if len(masters) > 0 && e == masters[0] {
			asker, err := fabric.AttachFunc(e, func(answer hw.Packet) { r.obeyed.Store(answer.MAD.Status() == 0) })
			if err != nil {
				return nil, err
			}
			handOver, state = func() { s.handOver(asker) }, mad.SMMaster
		}
		s.info = mad.NewSMInfo(r.net.Port(e).GUID, r.Policy.Config.SMKey, 0, 15, state)
		if s.port, err = fabric.Attach(e); err != nil {
			return nil, err
		}
		_ = s.port.SetIsSM(true) // a port that says that it may not have one is left without
		go s.serve()
	}
	return handOver, nil
}

// serve ends with the fabric.
func (s *standIn) serve() {
	for packets := make([]hw.Packet, 1); ; {
		if _, err := s.port.Receive(packets); err != nil {
			return
		}
		if m := packets[0].MAD; m.Class() == mad.ClassDirected && m.Method() == mad.Get {
			s.mu.Lock()
			*m.Data(), s.back = s.info, slices.Clone(m.ReturnPath())
			s.mu.Unlock()
			m.Respond(0)
			_ = s.port.Send(packets) // it is asked again
		}
	}
}

// handOver stops the manager whatever the answer, which arrives at a port of its own.
func (s *standIn) handOver(port hw.Transport) {
	s.mu.Lock()
	route, info := slices.Clone(s.back), s.info
	s.info = mad.NewSMInfo(info.GUID(), info.Key(), 0, 0, mad.SMNotActive)
	s.mu.Unlock()
	slices.Reverse(route)
	m := make(mad.MAD, mad.Size)
	m.Init(mad.ClassDirected, mad.Set, mad.AttrSMInfo, mad.SMHandover)
	m.SetRoute(string(route))
	m.SetMKey(s.mKey)
	*m.Data() = info
	_ = port.Send([]hw.Packet{{MAD: m, Peer: hw.Address{LID: mad.PermissiveLID}, Timeout: time.Minute}}) // or else the next poll finds no master
}
