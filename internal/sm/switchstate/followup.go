package switchstate

import (
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/subnet"
)

// A FollowUp is what is known, at one switch, of the settings that no link waits for: FDR10 and congestion
// control. It shares nothing with Switch, so its visits can run beside the steps of a sweep.
// The zero value knows nothing.
type FollowUp struct {
	epoch uint32
	ports map[subnet.End]*followedPort
}

type followedPort struct {
	epoch uint32
	// fdr10 is the value of the option that the port has been brought in line with.
	fdr10      uint8
	congestion table
}

// Do brings the node at an index, and the end ports cabled to it, in line with a policy.
func (f *FollowUp) Do(x smp.Exchange, index int32, net *subnet.Subnet, p *policy.Policy) *Outcome {
	v := newVisit(x, index, &Job{Net: net, Policy: p, Late: true})
	if v.node.Epoch != f.epoch {
		*f = FollowUp{epoch: v.node.Epoch}
	}
	v.writeCongestion(f)
	v.writeFDR10(f)
	return &v.out
}

// port returns the entry for a port, which is empty if it may have been reset since it was last used.
func (f *FollowUp) port(net *subnet.Subnet, e subnet.End) *followedPort {
	slot := e
	if !net.Nodes[e.Node].IsSwitch() && net.Port(e).Linked() && net.Nodes[net.Port(e).Peer.Node].IsSwitch() {
		slot = subnet.End{Node: -1, Port: net.Port(e).Peer.Port} // so that a host's entry goes to the next one there
	}
	if p := f.ports[slot]; p != nil && p.epoch == net.Port(e).Epoch {
		return p
	}
	if f.ports == nil {
		f.ports = map[subnet.End]*followedPort{}
	}
	f.ports[slot] = &followedPort{epoch: net.Port(e).Epoch, congestion: table{end: e, class: mad.ClassCongestion}}
	return f.ports[slot]
}
