package subnet

// A PKeyTable is the P_Keys of the port at End, or of its virtual port at an index above 0, without trailing empty slots.
type PKeyTable struct {
	End   End
	Index uint16
	Keys  []uint16
}

// TrimPKeys cuts off a table's trailing empty slots.
func TrimPKeys(table []uint16) []uint16 {
	for len(table) > 0 && table[len(table)-1] == 0 {
		table = table[:len(table)-1]
	}
	return table
}

// PKeyCap is the size of the P_Key table of the port at e.
func (s *Subnet) PKeyCap(e End) int {
	if s.EndPort(e) != e {
		return int(s.Nodes[e.Node].Switch.EnforcementCap())
	}
	return int(s.Nodes[e.Node].Info.PartitionCap())
}

// PKeyCapOf is that of a member.
func (s *Subnet) PKeyCapOf(m Member) int {
	if v := s.VPort(m); v != nil {
		return v.PKeyCap
	}
	return s.PKeyCap(m.End)
}

// Facing returns the switch port to which an end port is cabled, if that can check P_Keys.
func (s *Subnet) Facing(e End) (End, bool) {
	p := s.Port(e)
	return p.Peer, p.Linked() && s.Nodes[p.Peer.Node].IsSwitch() && s.PKeyCap(p.Peer) > 0
}
