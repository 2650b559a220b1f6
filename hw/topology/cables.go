package topology

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/weft-sm/weft/hw/mad"
)

// A listedCable is one end's account of a cable, to be compared with the other's once the file is read.
type listedCable struct {
	portLine
	near     End
	line     int
	defaults mad.Rate
}

func (p *parser) takePort(line string) error {
	listed, err := parsePortLine(line)
	if err != nil {
		return err
	}
	if len(p.fabric.Nodes) == 0 || p.awaitHeader {
		return errors.New("a port's line needs a Switch, Ca or Rt line above it")
	}
	index := int32(len(p.fabric.Nodes) - 1)
	node := &p.fabric.Nodes[index]
	if err := node.checkPort(listed.number); err != nil {
		return err
	}
	near := End{index, uint8(listed.number)}
	for i := len(p.cables) - 1; i >= 0 && p.cables[i].near.Node == index; i-- {
		if p.cables[i].near == near {
			return fmt.Errorf("port %d was already listed on line %d", near.Port, p.cables[i].line)
		}
	}
	if port := &node.Ports[near.Port]; node.Type != mad.Switch {
		port.GUID, port.LID, port.LMC = listed.guid, listed.address.lid, listed.address.lmc
	}
	p.cables = append(p.cables, listedCable{listed, near, p.line, p.defaults.rate})
	return nil
}

func (n *Node) checkPort(number int) error {
	if number < 1 || number >= len(n.Ports) {
		return fmt.Errorf("%.80q has ports 1 to %d, so no port %d", n.Name, len(n.Ports)-1, number)
	}
	return nil
}

// connect lays the cables on which both ends agree.
func (p *parser) connect() error {
	listedAt := make(map[End]*listedCable, len(p.cables))
	for i := range p.cables {
		listedAt[p.cables[i].near] = &p.cables[i]
	}
	for i := range p.cables {
		p.line = p.cables[i].line
		if err := p.lay(&p.cables[i], listedAt); err != nil {
			return err
		}
	}
	return p.completePortGUIDs(listedAt)
}

func (p *parser) lay(c *listedCable, listedAt map[End]*listedCable) error {
	f := &p.fabric
	farNode, found := p.byName[c.farName]
	if !found {
		return fmt.Errorf("the cable leads to %.80q, which the file never describes; is it cut short?", c.farName)
	}
	if err := f.Nodes[farNode].checkPort(c.farNumber); err != nil {
		return err
	}
	far := End{farNode, uint8(c.farNumber)}
	back := listedAt[far]
	switch {
	case back == nil:
		return fmt.Errorf("the cable leads to port %d of %.80q, which does not list it; is the file cut short?", far.Port, c.farName)
	case back == c:
		return errors.New("a cable cannot join a port to itself")
	case back.farName != f.Nodes[c.near.Node].Name || back.farNumber != c.number:
		return fmt.Errorf("the cable leads to port %d of %.80q, but line %d joins that to port %d of %.80q",
			far.Port, c.farName, back.line, back.farNumber, back.farName)
	case c.farGUID != 0 && back.guid != 0 && c.farGUID != back.guid:
		return fmt.Errorf("port %d of %.80q has GUID %#016x here, but %#016x on line %d", far.Port, c.farName, c.farGUID, back.guid, back.line)
	case c == &p.cables[len(p.cables)-1] && c.link.rate.Speed == 0 && back.link.rate.Speed != 0 && c.guid != 0:
		return errors.New("the line ends before the link's rate; is the file cut short?")
	}
	port := f.Port(c.near)
	port.Peer, port.VLs = far, lesser(c.link.vls, back.link.vls)
	port.Rate.Lanes = cmp.Or(lesser(c.link.rate.Lanes, back.link.rate.Lanes), lesser(c.defaults.Lanes, back.defaults.Lanes), defaultRate.Lanes)
	port.Rate.Speed = cmp.Or(lesser(c.link.rate.Speed, back.link.rate.Speed), lesser(c.defaults.Speed, back.defaults.Speed), defaultRate.Speed)
	if f.Nodes[c.near.Node].Type != mad.Switch {
		port.GUID = cmp.Or(port.GUID, back.farGUID)
	}
	return nil
}

// lesser is the lesser of two values, where 0 means that an end does not say.
func lesser[T ~uint8](a, b T) T { return cmp.Or(min(a, b), a, b) }

// completePortGUIDs numbers the ports that have no GUID as ibsim does, and refuses linked ports that share one.
func (p *parser) completePortGUIDs(listedAt map[End]*listedCable) error {
	lineOf := map[uint64]int{}
	for i, node := range p.fabric.Nodes {
		for number := range node.Ports {
			if (number == 0) != (node.Type == mad.Switch) {
				continue
			}
			port := &node.Ports[number]
			port.GUID = cmp.Or(port.GUID, node.GUID+uint64(number))
			if listed := listedAt[End{int32(i), uint8(number)}]; listed != nil {
				p.line = listed.line
			} else if number == 0 {
				p.line = p.guidLines[node.GUID]
			} else {
				continue
			}
			if earlier := lineOf[port.GUID]; earlier != 0 {
				return fmt.Errorf("port GUID %#016x already belongs to the port on line %d", port.GUID, earlier)
			}
			lineOf[port.GUID] = p.line
		}
	}
	return nil
}
