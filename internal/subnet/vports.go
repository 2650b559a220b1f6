package subnet

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
)

// Virtual is what is known of a physical port's virtual ports. It is never changed.
type Virtual struct {
	// Ports holds those that are up, in order of index. It is empty until the self-check has passed.
	Ports []VPort
	// Absent means that the port has been found to have no virtualization.
	Absent bool
	// Unread means that the port was found in use and has never told which it has. Stale means that it is to be asked again.
	Unread, Stale bool
	// Ignored counts the times that it has then left VirtualizationInfo unanswered, but not NodeInfo.
	Ignored uint8
	// Checked means that Gets have shown where the index goes, and PKeysChecked that a harmless Set has too.
	Checked, PKeysChecked bool
	// Refusal is why no Set goes to any of them, or empty. Trouble is whatever else the last reading found wrong.
	Refusal, Trouble string
	// StuckFlag means that VPortStateChange could not be cleared.
	StuckFlag bool
	// Epoch is that of the port's switch when their P_Key tables were read, or 0, and SMLID where they have registered.
	Epoch uint32
	SMLID uint16
}

// A VPort is a virtual port.
type VPort struct {
	Index uint16
	// GUID, State, HeldLID, LIDRequired and LIDIndex are from the last VPortInfo seen.
	GUID        uint64
	State       mad.PortState
	HeldLID     uint16
	LIDRequired bool
	LIDIndex    uint16
	// NodeGUID, PKeyCap and Description are its virtual node's. The last may hold any bytes.
	NodeGUID    uint64
	PKeyCap     int
	Description string
	// LID is its own, as assigned, or 0.
	LID uint16
	// These are as in a Port.
	PKeys, UnconfirmedPKeys       []uint16
	PKeysKnown, Keyed, Registered bool
	// Inherited means that it was Active when its port was first read, as another manager may have left it.
	Inherited bool
	// Barred is why it gets neither keys nor a LID, or empty.
	Barred string
}

// A VirtualUpdate replaces what is known at a port.
type VirtualUpdate struct {
	End     End
	Virtual *Virtual
}

// A Member is what can belong to a partition: an end port or, with an Index above 0, one of its virtual ports.
type Member struct {
	End
	Index uint16
}

// Edited returns a copy that may be changed, which is empty for nil.
func (v *Virtual) Edited() *Virtual {
	next := *cmp.Or(v, new(Virtual))
	next.Ports = slices.Clone(next.Ports)
	return &next
}

// At returns the virtual port at an index, or nil. It accepts nil.
func (v *Virtual) At(index uint16) *VPort {
	if v == nil {
		return nil
	}
	i, found := slices.BinarySearchFunc(v.Ports, index, func(p VPort, index uint16) int { return cmp.Compare(p.Index, index) })
	if !found {
		return nil
	}
	return &v.Ports[i]
}

// VPorts lists the port's virtual ports, which must not be changed.
func (p *Port) VPorts() []VPort {
	if p.Virtual == nil {
		return nil
	}
	return p.Virtual.Ports
}

// LIDOf returns the LID at which one of the port's virtual ports is reached: its own, or the one that it shares.
// It is 0 if there is none.
func (p *Port) LIDOf(v *VPort) uint16 {
	switch {
	case v.Barred != "":
		return 0
	case v.LIDRequired:
		return v.LID
	case v.LIDIndex == 0:
		return p.LID
	}
	if shared := p.Virtual.At(v.LIDIndex); shared != nil {
		return shared.LID
	}
	return 0
}

// VPort returns a member's virtual port, or nil if it is a physical one.
func (s *Subnet) VPort(m Member) *VPort { return s.Port(m.End).Virtual.At(m.Index) }

// VPorts yields every virtual port, port by port.
func (s *Subnet) VPorts() iter.Seq2[Member, *VPort] {
	return func(yield func(Member, *VPort) bool) {
		for e, p := range s.EndPorts() {
			for i := range p.VPorts() {
				if v := &p.Virtual.Ports[i]; !yield(Member{e, v.Index}, v) {
					return
				}
			}
		}
	}
}

// MembersAt lists an end port, and then its virtual ports.
func (s *Subnet) MembersAt(e End) []Member {
	members := []Member{{End: e}}
	for _, v := range s.Port(e).VPorts() {
		members = append(members, Member{e, v.Index})
	}
	return members
}

// MemberByGUID finds an end port, or a virtual port that is not barred, by its port GUID.
func (s *Subnet) MemberByGUID(guid uint64) (Member, bool) {
	if e, ok := s.byGUID[guid]; ok {
		return Member{End: e}, true
	}
	m, ok := s.vports[guid]
	return m, ok
}

// VirtualGUIDs counts the different GUIDs of the virtual ports that are not barred.
func (s *Subnet) VirtualGUIDs() int { return len(s.vports) }

// AsPort returns a member as a port. That of a virtual port has only its GUID, LID, state, P_Keys and what its link gives it.
func (s *Subnet) AsPort(m Member) *Port {
	host, v := s.Port(m.End), s.VPort(m)
	if v == nil {
		return host
	}
	p := &Port{
		GUID: v.GUID, LID: host.LIDOf(v), Peer: host.Peer, Silent: host.Silent,
		PKeys: v.PKeys, UnconfirmedPKeys: v.UnconfirmedPKeys, PKeysKnown: v.PKeysKnown, Keyed: v.Keyed,
	}
	p.Info.SetState(v.State)
	return p
}

// MemberName names a member for a message, safe to print.
func (s *Subnet) MemberName(m Member) string {
	if v := s.VPort(m); v != nil {
		return fmt.Sprintf("%s, virtual port %d (%#016x)", s.PortName(m.End), v.Index, v.GUID)
	}
	return s.PortName(m.End)
}

// FaultOf is FaultAt for a member. That of a virtual port never keeps the subnet from being up.
func (s *Subnet) FaultOf(m Member, severity Severity, kind, format string, args ...any) Fault {
	f := s.FaultAt(m.End, severity, kind, format, args...)
	if m.Index != 0 {
		f.VPort, f.Severity, f.Message = m.Index, min(severity, Error), s.MemberName(m)+": "+fmt.Sprintf(format, args...)
	}
	return f
}

// SetVirtual records what is known of a port's virtual ports. It takes nil for nothing.
func (d *Draft) SetVirtual(e End, v *Virtual) {
	p := d.EditPort(e)
	before, old := p.VPorts(), p.Virtual
	p.Virtual = v
	for i := range before {
		now := v.At(before[i].Index)
		d.staleVPorts = d.staleVPorts || now == nil || now.GUID != before[i].GUID || now.Barred != before[i].Barred
	}
	for i := range p.VPorts() {
		if old.At(v.Ports[i].Index) == nil {
			d.newVPorts = append(d.newVPorts, Member{e, v.Ports[i].Index})
		}
	}
}

// EditVPort changes one virtual port.
func (d *Draft) EditVPort(m Member, change func(*VPort)) {
	v := d.Port(m.End).Virtual.Edited()
	change(v.At(m.Index))
	d.SetVirtual(m.End, v)
}

// indexVPorts starts afresh, unless all that has happened is that some have come with new GUIDs.
func (d *Draft) indexVPorts() {
	added := d.newVPorts
	if d.newVPorts = nil; !d.staleVPorts && len(added) < len(d.vports) {
		d.vports = maps.Clone(d.vports)
		for _, m := range added {
			_, taken := d.vports[d.VPort(m).GUID]
			d.vports[d.VPort(m).GUID], d.staleVPorts = m, d.staleVPorts || taken || d.VPort(m).Barred != ""
		}
		if !d.staleVPorts {
			return
		}
	}
	d.vports, d.staleVPorts = make(map[uint64]Member, len(d.vports)+len(added)), false
	for m, v := range d.VPorts() {
		if v.Barred == "" {
			d.vports[v.GUID] = m
		}
	}
}
