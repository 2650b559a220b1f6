//go:build guest

package kernel_test

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
)

const (
	guestGUID = 0x0200_0000_0000_1001
	// saGUID is the well-known one, to which Linux sends SA requests from a port that requires a GRH.
	saGUID = 0x0200_0000_0000_0002
)

// plugGuest gives a host a virtual port that shares its LID, and makes that appear in the kernel.
func (r *rig) plugGuest(host *adapter) *adapter {
	a := &adapter{rig: r, name: "vhca9", at: host.at, vport: 1}
	r.fabric.AddVPort(a.at, a.vport, sim.VPort{GUID: guestGUID, SharesLID: true})
	be.PutUint64(a.state.NodeGUID[:], guestGUID)
	a.state.GRHRequired = 1
	var err error
	a.link, err = r.fabric.AttachRawVPort(a.at, a.vport)
	r.must(err)
	return a.open()
}

// Its host is not in the child's partition, so an SA that took it for its host would refuse its join and its paths.
// With a hop limit of 0 Linux would not use a path from it, and would send what is meant for it to its host.
func TestVhcaIPoIBPingsFromAVirtualPortThatRequiresAGRH(t *testing.T) {
	r := newRig(t)
	port := r.plugGuest(r.near)
	var asked, answered atomic.Int64
	watch := func(to *adapter, h *header, m mad.MAD) {
		source, destination := be.Uint64(h.GRH.Source[8:]), be.Uint64(h.GRH.Destination[8:])
		switch {
		case m.Class() != mad.ClassSA:
		case to == r.home && h.HasGRH && source == guestGUID && destination == saGUID:
			asked.Add(1)
		case to == port && h.HasGRH && source == r.home.link.LocalPort().GUID:
			answered.Add(1)
		}
	}
	r.watcher.Store(&watch)
	guest, far := r.configureIP(port, 1), r.configureIP(r.far, 2)
	rules := fmt.Sprintf("Default=0x7fff, ipoib : ALL=full;\nBlue=0x0010, ipoib : %s=full, %s=full;\n", guest.guid(), far.guid())
	r.bringUp(weft, "-F "+r.writeFile("weft.conf", "virt_enabled 2\n")+" -P "+r.writeFile("partitions.conf", rules))
	r.expectPing("child", guest, far)
	r.expectPing("parent", far, guest)
	r.expectMembers(guest, far)
	if asked.Load() == 0 || answered.Load() == 0 {
		t.Errorf("%d requests went to the SA's well-known GUID, and %d answers had a GRH", asked.Load(), answered.Load())
	}
}
