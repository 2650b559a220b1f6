//go:build guest

package kernel_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"sync"
	"syscall"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
)

// An adapter joins one host of the embedded fabric, or a virtual port, to one device of the vhca module.
type adapter struct {
	rig  *rig
	name string
	at   topology.End
	// vport is the index of the virtual port, or 0.
	vport uint16
	cable *os.File
	link  hw.Transport
	pumps sync.WaitGroup

	mu    sync.Mutex
	state portState
}

// plug makes the host appear in the kernel.
func (r *rig) plug(index int) *adapter {
	a := &adapter{rig: r, name: fmt.Sprint("vhca", index), at: r.hosts[index]}
	be.PutUint64(a.state.NodeGUID[:], r.cabling.Nodes[a.at.Node].GUID)
	var err error
	a.link, err = r.fabric.AttachRaw(a.at)
	r.must(err)
	return a.open()
}

func (a *adapter) open() *adapter {
	copy(a.state.Name[:], a.name)
	be.PutUint64(a.state.PortGUID[:], a.link.LocalPort().GUID)
	var err error
	a.cable, err = os.OpenFile("/dev/vhca", os.O_RDWR|syscall.O_NONBLOCK, 0)
	a.rig.must(err)
	a.refresh(false)
	a.rig.adapters.Store(a.link.LocalPort().GUID, a)
	a.pumps.Go(a.pumpFromKernel)
	a.pumps.Go(a.pumpFromFabric)
	return a
}

// unplug removes the device under whatever programs are using it.
func (a *adapter) unplug() {
	a.rig.adapters.Delete(a.link.LocalPort().GUID)
	a.check(errors.Join(a.link.Close(), a.cable.Close()))
	a.pumps.Wait()
}

func (a *adapter) guid() string { return fmt.Sprintf("%#016x", a.link.LocalPort().GUID) }

func (a *adapter) gid() netip.Addr {
	port := a.port()
	return netip.AddrFrom16([16]byte(append(be.AppendUint64(nil, port.Info.Prefix()), port.PortGUID[:]...)))
}

// check fails the test for any error but those of being unplugged.
func (a *adapter) check(err error) (ok bool) {
	if err != nil && !errors.Is(err, os.ErrClosed) && !errors.Is(err, hw.ErrClosed) && !errors.Is(err, hw.ErrGone) {
		a.rig.Errorf("%s: %v", a.name, err)
	}
	return err == nil
}

func (a *adapter) write(h header, payload any) {
	message, err := binary.Append(nil, native, h)
	if a.check(err) {
		message, err = binary.Append(message, native, payload)
	}
	if a.check(err) {
		_, err = a.cable.Write(message)
		a.check(err)
	}
}

// refresh tells the kernel of any change to the port, as firmware would with an event.
func (a *adapter) refresh(reregister bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	state := a.state
	state.Info, state.PKeys = *a.rig.fabric.PortInfo(a.at), [tableSize][2]byte{}
	keys := a.rig.fabric.PKeys(a.at)
	for _, v := range a.rig.fabric.VPorts(a.at) {
		if v.Index == a.vport {
			keys = v.PKeys
			state.Info.SetState(v.State)
		}
	}
	for i, key := range keys {
		be.PutUint16(state.PKeys[i][:], key)
	}
	if state == a.state && !reregister {
		return
	}
	if a.state = state; reregister {
		state.Reregister = 1
	}
	a.write(header{Kind: kindPort}, state)
}

func (a *adapter) port() portState {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.state
}

func (a *adapter) pumpFromKernel() {
	var h header
	for buffer := make([]byte, binary.Size(h)+maxPayload); ; {
		n, err := a.cable.Read(buffer)
		if !a.check(err) {
			return
		}
		start, err := binary.Decode(buffer[:n], native, &h)
		switch payload := buffer[start:n]; {
		case !a.check(err):
		case h.Kind == kindIsSM:
			a.check(a.link.SetIsSM(payload[0] != 0))
			a.refresh(false)
		case h.Kind == kindLocalSMP:
			a.sendMAD(payload, hw.Address{LID: mad.PermissiveLID})
		case h.SourceQP <= 1:
			if a.vport != 0 {
				a.rig.destinations.Store(mad.MAD(payload).TID(), h.GRH.Destination)
			}
			a.sendMAD(payload, h.destination())
		default:
			a.sendData(h, payload)
		}
	}
}

func (a *adapter) sendMAD(m mad.MAD, to hw.Address) {
	leaveKernel(m)
	a.check(a.link.Send([]hw.Packet{{MAD: m, Peer: to}}))
}

func (a *adapter) pumpFromFabric() {
	for packets := make([]hw.Packet, 64); ; {
		n, err := a.link.Receive(packets)
		if !a.check(err) {
			return
		}
		gid := a.gid().As16()
		for _, p := range packets[:n] {
			if p.MAD.Class() == mad.ClassDirected && p.MAD.HopCount() == 0 {
				a.write(header{Kind: kindLocalSMP}, []byte(p.MAD))
				continue
			}
			enterKernel(p.MAD)
			h := arriving(p.Peer, gid)
			if sent, ok := a.rig.destinations.Load(p.MAD.TID()); ok && !p.MAD.Method().IsResponse() {
				h.GRH.Destination = sent.([16]byte)
			}
			if watch := a.rig.watcher.Load(); watch != nil {
				(*watch)(a, &h, p.MAD)
			}
			a.write(h, []byte(p.MAD))
		}
	}
}

// sendData hands an IPoIB packet to the adapters that the fabric's tables lead it to.
func (a *adapter) sendData(h header, payload []byte) {
	port := a.port()
	key := be.Uint16(port.PKeys[h.PKeyIndex][:])
	probe := sim.Probe{LID: h.PeerLID, SL: h.SL, PKey: key}
	if h.HasGRH {
		probe.GUID = be.Uint64(h.GRH.Destination[8:])
	}
	delivery := a.rig.fabric.Trace(a.at, probe)
	if delivery.Looped {
		a.rig.Errorf("a packet from %s to LID %#x loops", a.name, h.PeerLID)
	}
	h.PeerLID, h.PathBits = port.Info.LID(), 0
	guids := delivery.VPorts
	if probe.LID >= mad.FirstMulticastLID || len(guids) == 0 {
		for _, at := range delivery.Receivers {
			guids = append(guids, a.rig.cabling.Port(at).GUID)
		}
	}
	for _, guid := range guids {
		if receiver := a.rig.adapterOf(guid); receiver != nil {
			const membership = 0x8000
			keys := receiver.port().PKeys
			h.PKeyIndex = uint16(slices.IndexFunc(keys[:], func(k [2]byte) bool { return be.Uint16(k[:])|membership == key|membership }))
			receiver.write(h, payload)
		}
	}
}
