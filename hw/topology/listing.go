package topology

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/weft-sm/weft/hw/mad"
)

// A listing is a file with a line for each port, and no record for each node.
type listing struct {
	// read is the reader of the first line that had a known form.
	read  func(*listing, string) (bool, error)
	ports []listedPort
	line  int
	// heading is what iblinkinfo has said about the node that it is listing.
	heading *listedPort
	// err waits for the end of the file, since a terminal's log may also hold ibnetdiscover's records.
	err     error
	errLine int
}

// A portName is what a listing says of a port wherever it comes up.
type portName struct {
	description string
	lid         uint16
	number      int
}

type listedPort struct {
	portName
	// guid is port 0's on a switch. Fields of node that the format does not give are zero.
	guid    uint64
	node    Node
	size    int
	manager bool
	// group is the line of the heading, if the format has one.
	group int
	line  int

	// far has the number 0 if there is no cable. iblinkinfo gives farGUID only with -l.
	far     portName
	farGUID uint64
	rate    mad.Rate
}

// take reports whether a line is the listing's.
func (l *listing) take(line int, text string) (taken bool) {
	readers := listingReaders
	if l.read != nil {
		readers = append(readers[:0:0], l.read)
	}
	l.line, text = line, strings.ReplaceAll(text, "\u00a0", " ") // as pasted from a page
	for _, read := range readers {
		taken, err := read(l, text)
		if err == nil && len(l.ports) > maxListedPorts {
			l.ports, err = nil, fmt.Errorf("the limit is %d ports", maxListedPorts)
		}
		if err != nil && l.err == nil {
			l.err, l.errLine = err, line
		}
		if taken {
			l.read = read
			return true
		}
	}
	return false
}

// takeListing turns a listing into the nodes and cables that records would have given.
func (p *parser) takeListing() error {
	l := &p.listing
	if l.err != nil {
		p.line = l.errLine
		return l.err
	}
	type place struct {
		guid   uint64
		number int
	}
	byPlace, counts := map[place]*listedPort{}, map[uint64]int{}
	for i := range l.ports {
		port := &l.ports[i]
		at := place{port.guid, port.number}
		if earlier := byPlace[at]; earlier != nil {
			p.line = port.line
			return fmt.Errorf("port %d with GUID %#016x was already listed on line %d", port.number, port.guid, earlier.line)
		}
		byPlace[at] = port
		counts[port.guid]++
	}
	firstOfGroup := map[int]uint64{}
	for i := range l.ports {
		port := &l.ports[i]
		switch node := &port.node; {
		case node.GUID != 0:
		case node.Type == mad.Switch || node.Type == 0 && counts[port.guid] > 1:
			node.Type, node.GUID = mad.Switch, port.guid
		case port.group != 0:
			node.GUID = cmp.Or(firstOfGroup[port.group], port.guid)
			firstOfGroup[port.group] = node.GUID
		default: // makers number the ports of an adapter in steps of 1 or 8
			node.Type, node.GUID = cmp.Or(node.Type, mad.Adapter), port.guid
			for _, step := range []uint64{1, 8} {
				first := byPlace[place{port.guid - step*uint64(port.number-1), 1}]
				if first != nil && first.description == port.description && counts[first.guid] == 1 {
					node.GUID = first.guid
				}
			}
		}
		port.node.Name = fmt.Sprintf("%c-%016x", "?HSR"[port.node.Type], port.node.GUID)
	}
	if err := p.addListedNodes(); err != nil {
		return err
	}
	byEnds := l.byEnds()
	return p.addListedCables(func(port *listedPort) []*listedPort {
		if port.farGUID == 0 {
			return byEnds[[2]portName{port.far, port.portName}]
		}
		if far := byPlace[place{port.farGUID, port.far.number}]; far != nil {
			return []*listedPort{far}
		}
		return nil
	})
}

// byEnds finds the ports whose lines name both ends of the cable only by description, LID and number.
func (l *listing) byEnds() map[[2]portName][]*listedPort {
	index := map[[2]portName][]*listedPort{}
	for i := range l.ports {
		if port := &l.ports[i]; port.far.number != 0 && port.farGUID == 0 {
			ends := [2]portName{port.portName, port.far}
			index[ends] = append(index[ends], port)
		}
	}
	return index
}

// addListedNodes takes the manager to be at the port marked so, or else on the last node, where the tools put their own.
func (p *parser) addListedNodes() error {
	sizes, marked := map[string]int{}, false
	for _, port := range p.listing.ports {
		sizes[port.node.Name] = max(sizes[port.node.Name], port.size, port.number)
	}
	for _, port := range p.listing.ports {
		p.line = port.line
		index, known := p.byName[port.node.Name]
		if !known {
			index, port.node.Description = int32(len(p.fabric.Nodes)), port.description
			if err := p.addNode(port.node, sizes[port.node.Name]); err != nil {
				return err
			}
		}
		node := &p.fabric.Nodes[index]
		if err := node.checkPort(port.number); err != nil {
			return err
		}
		if node.Type == mad.Switch {
			node.Ports[0].GUID, node.Ports[0].LID = port.guid, port.lid
		} else if port.far.number != 0 {
			node.Ports[port.number].GUID, node.Ports[port.number].LID = port.guid, port.lid
		}
		if !marked {
			if p.originNode, marked = node.GUID, port.manager; marked {
				p.originPort = port.guid
			}
		}
	}
	return nil
}

func (p *parser) addListedCables(farEnds func(*listedPort) []*listedPort) error {
	for i := range p.listing.ports {
		port := &p.listing.ports[i]
		if port.far.number == 0 {
			continue
		}
		p.line = port.line
		far := farEnds(port)
		switch {
		case len(far) == 0:
			return fmt.Errorf("the cable leads to port %d of %.80q, which has no line for it; is the file cut short, or a list of only some nodes?",
				port.far.number, port.far.description)
		case len(far) > 1:
			return fmt.Errorf("the cable may lead to the port on line %d or to that on line %d, since their LIDs and names are the same; iblinkinfo -l tells them apart",
				far[0].line, far[1].line)
		}
		p.cables = append(p.cables, listedCable{
			portLine: portLine{number: port.number, farNumber: port.far.number, farName: far[0].node.Name, link: link{rate: port.rate}},
			near:     End{p.byName[port.node.Name], uint8(port.number)}, line: port.line,
		})
	}
	if len(p.cables) == 0 {
		return errors.New("no cable is listed; is the file cut short?")
	}
	return nil
}
