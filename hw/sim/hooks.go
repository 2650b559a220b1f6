package sim

import (
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
)

// Filter has drop decide the fate of each request as it arrives at a port, and of each response as
// it leaves one. On a switch that is the cable's port, not port 0. It must not keep or change m.
//
// Like the other hooks, it replaces the previous one and may be nil. No MAD moves while a hook runs,
// so a hook may inspect the fabric, cause faults and send, but must not wait for an answer.
func (f *Fabric) Filter(drop func(at topology.End, m mad.MAD) bool) {
	f.change(func() { f.filter = drop })
}

// OnTableWrite calls fn after each Set that decides how a switch forwards:
// of an LFT block, an MFT block or SwitchInfo.
func (f *Fabric) OnTableWrite(fn func(node int32, attr mad.Attr, modifier uint32)) {
	f.change(func() { f.onTableWrite = fn })
}

// OnReregister calls fn when a host's port is told to register with the SA again.
func (f *Fabric) OnReregister(fn func(topology.End)) { f.change(func() { f.onReregister = fn }) }

// OnActive calls fn when a host's port becomes Active.
func (f *Fabric) OnActive(fn func(topology.End)) { f.change(func() { f.onActive = fn }) }

// unlocked runs a hook. Only the dispatcher calls it, which keeps other MADs still meanwhile.
func (f *Fabric) unlocked(hook func()) {
	f.mu.Unlock()
	defer f.mu.Lock()
	hook()
}

func (f *Fabric) filtered(p *packet) (drop bool) {
	if filter := f.filter; filter != nil {
		f.unlocked(func() { drop = filter(p.at, p.mad) })
	}
	return drop
}

func (f *Fabric) tellHost(hook func(topology.End), e end) {
	if hook != nil && !f.nodes[e.Node].isSwitch() {
		f.unlocked(func() { hook(e) })
	}
}
