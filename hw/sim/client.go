package sim

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
)

// maxUnread is how many packets wait for one client before more are dropped, as in Linux.
const maxUnread = 200_000

// A client is a transport at one end port. The fabric's lock guards it.
type client struct {
	fabric *Fabric
	id     uint32
	at     end
	// vport is nil for a client of the physical port.
	vport *vport
	raw   bool
	local hw.LocalPort
	inbox []*packet
	// receive, if not nil, takes the place of inbox.
	receive func(hw.Packet)
	windows map[mad.Class]*window
	ready   sync.Cond
	err     error
}

// Attach opens a transport at a host's port or at a switch's port 0. A port may have many.
//
// As on Linux, a response goes to the transport that asked, unless the request had no Timeout.
// Traps and requests for SMInfo or the SA go to the one that has set IsSM, and Reports to the others.
// Losses are never announced, and but for Options.KernelWindow late or duplicate responses are delivered.
func (f *Fabric) Attach(at topology.End) (hw.Transport, error) { return f.attach(at, 0, false, nil) }

// AttachRaw opens a transport for a caller that plays the kernel's part itself. It leaves transaction
// IDs alone, and receives every MAD for the port but those that the node's own agents answer.
func (f *Fabric) AttachRaw(at topology.End) (hw.Transport, error) { return f.attach(at, 0, true, nil) }

// AttachFunc is like Attach, but hands each packet to receive and none to Receive, so that many ports
// need no goroutine each. receive must neither wait nor call the fabric, and must copy what it keeps.
func (f *Fabric) AttachFunc(at topology.End, receive func(hw.Packet)) (hw.Transport, error) {
	return f.attach(at, 0, false, receive)
}

func (f *Fabric) attach(at end, index uint16, raw bool, receive func(hw.Packet)) (hw.Transport, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if at.Node < 0 || int(at.Node) >= len(f.nodes) {
		return nil, fmt.Errorf("the embedded fabric has no node %d", at.Node)
	}
	n := &f.nodes[at.Node]
	name := fmt.Sprintf("simulated %q port %d", n.spec.Description, at.Port)
	switch {
	case !n.hasPort(uint32(at.Port)) || !n.isEndPort(at.Port):
		return nil, fmt.Errorf("%s is not an end port", name)
	case f.closed || n.off:
		return nil, fmt.Errorf("%s: %w", name, hw.ErrGone)
	}
	var v *vport
	guid := f.port(at).guid
	if all := f.port(at).virtualization(); all != nil && all.ports[index] != nil {
		v, guid = all.ports[index], all.ports[index].GUID
	} else if index != 0 {
		return nil, fmt.Errorf("%s has no virtual port %d", name, index)
	}
	f.lastClient++
	c := &client{
		fabric: f, id: f.lastClient, at: at, vport: v, raw: raw, receive: receive, windows: map[mad.Class]*window{}, ready: sync.Cond{L: &f.mu},
		local: hw.LocalPort{Name: name, GUID: guid, Number: at.Port},
	}
	h := f.port(at).ensureHost()
	h.clients, f.clients[c.id] = append(h.clients, c), c
	return c, nil
}

func (c *client) LocalPort() hw.LocalPort { return c.local }

func (c *client) Send(packets []hw.Packet) (first error) {
	f := c.fabric
	f.mu.Lock()
	defer f.mu.Unlock()
	if c.err != nil {
		return c.err
	}
	now := f.schedule.now()
	for i := range packets {
		out := &packets[i]
		if err := c.check(out); err != nil {
			if first == nil {
				first = fmt.Errorf("%s: %w", c.local.Name, err)
			}
			continue
		}
		p := newPacket(out.MAD)
		p.at, p.time = c.at, now
		if m := p.mad; !m.Method().IsResponse() {
			m.SetTID(c.stamp(out))
			f.counts[Kind{m.Class().IsSMP(), m.Method(), m.Attr()}]++
		}
		f.address(p, out.Peer)
		if c.vport != nil && (f.port(c.at).virtualization() == nil || !f.port(c.at).addressFrom(c.vport, p, out.Peer)) {
			p.free()
		} else if w := c.window(p.mad, out.Timeout); w != nil {
			w.held = append(w.held, heldRequest{p, out.Timeout})
			f.release(w, now)
		} else {
			f.then(p, (*Fabric).depart)
		}
	}
	f.dispatch()
	return first
}

// stamp returns a request's transaction ID with the upper half that steers its response.
func (c *client) stamp(p *hw.Packet) uint64 {
	switch tid := p.MAD.TID(); {
	case c.raw:
		return tid
	case p.Timeout == 0:
		return tid & 0xffffffff
	default:
		return uint64(c.id)<<32 | tid&0xffffffff
	}
}

// check refuses what Linux refuses to send.
func (c *client) check(p *hw.Packet) error {
	m := p.MAD
	if err := m.Check(); err != nil {
		return err
	}
	switch {
	case len(m) > mad.Size && !isRMPP(m):
		return fmt.Errorf("a MAD of %d bytes lacks the RMPP Active flag", len(m))
	case m.Class().IsSMP() != (p.Peer.QP == 0):
		return fmt.Errorf("class %#x cannot be sent to QP %d", uint8(m.Class()), p.Peer.QP)
	case m.Class() != mad.ClassDirected:
		return nil
	case m.Returning() != m.Method().IsResponse():
		return errors.New("the direction bit does not suit the method")
	case m.Returning() && m.HopPointer() != m.HopCount()+1, !m.Returning() && m.HopPointer() != 0:
		return fmt.Errorf("hop pointer %d is wrong for a directed route of %d hops", m.HopPointer(), m.HopCount())
	case m.Returning():
		return nil
	case m.DrDLID() != mad.PermissiveLID || (m.DrSLID() == mad.PermissiveLID) != (p.Peer.LID == mad.PermissiveLID):
		return errors.New("the LIDs of a directed route do not agree")
	case p.Peer.LID == mad.PermissiveLID && m.HopCount() > 0 && c.at.Port != 0 && m.InitialPath()[0] != c.at.Port:
		return fmt.Errorf("a directed route starts at port %d", m.InitialPath()[0])
	}
	return nil
}

func (c *client) Receive(packets []hw.Packet) (int, error) {
	c.fabric.mu.Lock()
	defer c.fabric.mu.Unlock()
	for len(c.inbox) == 0 && c.err == nil {
		c.ready.Wait()
	}
	count := min(len(packets), len(c.inbox))
	for i, p := range c.inbox[:count] {
		packets[i] = hw.Packet{MAD: append(packets[i].MAD[:0], p.mad...), Peer: p.source}
		p.free()
	}
	clear(c.inbox[:count])
	if count == len(c.inbox) {
		c.inbox = c.inbox[:0]
	} else {
		c.inbox = c.inbox[count:]
	}
	return count, c.err
}

func (c *client) SetIsSM(on bool) (err error) {
	c.fabric.change(func() {
		if err = c.err; err != nil {
			return
		}
		switch port := c.fabric.port(c.at); {
		case on && (port.info.Has(mad.CapSMDisabled) || c.vport != nil):
			err = fmt.Errorf("%s may not run a subnet manager", c.local.Name)
		case on && port.host.manager != nil && port.host.manager != c:
			err = fmt.Errorf("%s already has a subnet manager", c.local.Name)
		default:
			c.setIsSM(on)
		}
	})
	return err
}

func (c *client) setIsSM(on bool) {
	port := c.fabric.port(c.at)
	if on == (port.host.manager == c) {
		return
	}
	if port.host.manager = nil; on {
		port.host.manager = c
	}
	be.PutUint32(port.info[20:], uint32(port.info.Capabilities()^mad.CapIsSM))
	c.fabric.trapLocalChange(c.at, false)
}

func (c *client) Close() error {
	c.fabric.change(func() {
		if c.err == nil {
			c.detach(hw.ErrClosed)
		}
		c.err = hw.ErrClosed
	})
	return nil
}

func (c *client) detach(cause error) {
	c.setIsSM(false)
	h := c.fabric.port(c.at).host
	h.clients = slices.DeleteFunc(h.clients, func(other *client) bool { return other == c })
	delete(c.fabric.clients, c.id)
	for _, w := range c.windows {
		w.held = nil
	}
	c.err, c.inbox = cause, nil
	c.ready.Broadcast()
}

func (c *client) push(p *packet) {
	if c.receive != nil {
		c.receive(hw.Packet{MAD: p.mad, Peer: p.source})
	}
	if c.receive != nil || len(c.inbox) >= maxUnread {
		p.free()
		return
	}
	c.inbox = append(c.inbox, p)
	c.ready.Signal()
}

func (h *host) rawClient(of *vport) *client {
	if i := slices.IndexFunc(h.clients, func(c *client) bool { return c.raw && c.vport == of }); i >= 0 {
		return h.clients[i]
	}
	return nil
}

func (f *Fabric) deliverResponse(e end, p *packet) {
	to := f.port(e).vportFor(&p.header)
	if raw := f.port(e).ensureHost().rawClient(to); raw != nil {
		raw.push(p)
	} else if c := f.clients[uint32(p.mad.TID()>>32)]; c != nil && c.at == e && c.vport == to && c.expects(p) {
		c.push(p)
	} else {
		p.free()
	}
}

func (f *Fabric) deliverRequest(e end, p *packet) {
	h, method, to := f.port(e).ensureHost(), p.mad.Method(), f.port(e).vportFor(&p.header)
	switch raw := h.rawClient(to); {
	case raw != nil:
		raw.push(p)
	case method == mad.Report:
		for _, c := range h.clients {
			if c != h.manager && c.vport == to {
				c.push(p.clone())
			}
		}
		p.free()
	case h.manager != nil && to == nil && (p.management || p.mad.Class() == mad.ClassSA):
		h.manager.push(p)
	case method == mad.Get || method == mad.Set:
		f.respond(p, mad.StatusUnsupportedAttr)
	default:
		p.free()
	}
}
