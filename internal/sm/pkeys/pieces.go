package pkeys

import (
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/subnet"
)

// holdsTrunks reports whether activating the trunks would connect hosts that are apart, in use, and may
// have the keys of different policies. Exposed says that some port has failed to give up a key.
func (p *Plan) holdsTrunks(exposed bool) bool {
	// Pieces that were one when they were compared with the policy may be one again.
	doubtful := (p.met || p.Kept.apart) && len(p.Kept.Differing) > 0 && p.policy.FromFile()
	if !exposed && !doubtful {
		p.Kept.apart = false
		return false
	}
	pieces := p.pieces()
	apart := doubtful && len(pieces) > 1 && p.missedAChange(pieces)
	p.Kept.apart = apart || doubtful && p.Kept.apart // a piece that is out of sight may return
	return apart || exposed && len(pieces) > 1
}

// missedAChange reports whether one piece agrees with the policy and another keeps further keys, as
// after it was cut off while the policy changed.
func (p *Plan) missedAChange(pieces [][]subnet.Member) bool {
	kept := func(host subnet.Member) (d difference, differs bool) {
		d, differs = p.Kept.Differing[statedir.Hex(p.net.AsPort(host).GUID)]
		return d, differs && !d.Late
	}
	agrees := func(hosts []subnet.Member) bool {
		return !slices.ContainsFunc(hosts, func(host subnet.Member) bool { _, differs := kept(host); return differs })
	}
	if !slices.ContainsFunc(pieces, agrees) {
		return false
	}
	for _, host := range slices.Concat(pieces...) {
		if d, differs := kept(host); differs && len(excess(d.Table, d.Wanted)) > 0 {
			p.fault(subnet.Member{End: host.End}, subnet.Incomplete, "pkey_withheld",
				"no link between switches is activated until a reload, since the keys that it keeps would reach a part of the fabric that has others")
			return true
		}
	}
	return false
}

// pieces lists the hosts in use of each part of the fabric that Active links hold together, if it has any.
func (p *Plan) pieces() (pieces [][]subnet.Member) {
	reached := map[int32]bool{}
	var flood func(sw int32, hosts []subnet.Member) []subnet.Member
	flood = func(sw int32, hosts []subnet.Member) []subnet.Member {
		reached[sw] = true
		for number, port := range p.net.Nodes[sw].Ports {
			switch e := (subnet.End{Node: sw, Port: uint8(number)}); {
			case number == 0 || port.Info.State() != mad.Active:
			case !port.Linked():
				hosts = append(hosts, subnet.Member{End: e}) // it stands for what cannot be read
			case !p.net.IsTrunk(e):
				hosts = append(hosts, p.net.MembersAt(port.Peer)...)
			case !reached[port.Peer.Node]:
				hosts = flood(port.Peer.Node, hosts)
			}
		}
		return hosts
	}
	for sw := range p.net.Switches() {
		if reached[sw] {
			continue
		}
		if hosts := flood(sw, nil); hosts != nil {
			pieces = append(pieces, hosts)
		}
	}
	return pieces
}
