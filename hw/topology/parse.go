package topology

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/text/textfile"
)

const (
	maxFileSize   = 256 << 20
	originComment = "# Initiated from node"
)

// Parse reads the output of ibnetdiscover or ibsim's shorter form of it, or else a list of ports: the output
// of ibnetdiscover -p or iblinkinfo, or opensm-subnet.lst. Other lines, such as a terminal's prompts and
// the tools' warnings, are skipped. Both ends of every cable must be listed. Errors read NAME:LINE: cause.
//
// The origin is the port from which ibnetdiscover ran or, if the file does not say, the first node.
// Nodes without a GUID get the one that ibsim would give them. In a list of ports, an adapter gets that of its first port.
func Parse(name string, from io.Reader) (*Fabric, error) {
	p := newParser()
	last, err := textfile.EachPrinted(name, from, maxFileSize, p.take)
	if err != nil {
		return nil, err
	}
	p.line = max(last.Line, 1)
	if err := p.finish(); err != nil {
		return nil, fmt.Errorf("%s:%d: %w", name, p.line, err)
	}
	return &p.fabric, nil
}

type parser struct {
	fabric Fabric
	line   int // where an error would be
	ports  int

	byName    map[string]int32
	guidLines map[uint64]int
	cables    []listedCable

	// What the lines above a node's header say about it.
	next        Node
	nextPort0   uint64
	nextGUID    map[mad.NodeType]uint64
	awaitHeader bool
	defaults    link

	originNode, originPort uint64

	// listing counts only in a file that has no node's record.
	listing listing
}

func newParser() *parser {
	return &parser{
		byName:    map[string]int32{},
		guidLines: map[uint64]int{},
		nextGUID:  map[mad.NodeType]uint64{mad.Adapter: 0x100000, mad.Switch: 0x200000, mad.Router: 0x300000},
	}
}

func (p *parser) finish() error {
	if len(p.fabric.Nodes) == 0 && p.listing.read != nil {
		if err := p.takeListing(); err != nil {
			return err
		}
	}
	switch {
	case len(p.fabric.Nodes) == 0:
		return errors.New("no Switch, Ca or Rt line: this is not the output of ibnetdiscover or iblinkinfo, opensm-subnet.lst or an ibsim file")
	case p.awaitHeader:
		return errors.New("the file ends inside a node's record; is it cut short?")
	case len(p.cables) == 0 && p.originNode != 0 && p.guidLines[p.originNode] == 0:
		return errors.New("the file ends before the first cable; is it cut short?")
	}
	if err := p.connect(); err != nil {
		return err
	}
	p.chooseOrigin()
	return nil
}

var (
	headerWords = map[string]mad.NodeType{"Switch": mad.Switch, "Ca": mad.Adapter, "Hca": mad.Adapter, "Rt": mad.Router}
	guidKeys    = map[string]mad.NodeType{"switchguid": mad.Switch, "caguid": mad.Adapter, "hcaguids": mad.Adapter, "rtguid": mad.Router}
)

func (p *parser) take(at textfile.Line) error {
	line := at.Text
	p.line = at.Line
	if len(p.fabric.Nodes) == 0 && p.listing.take(at.Line, line) {
		return nil
	}
	if rest, found := strings.CutPrefix(line, originComment); found {
		_, _ = fmt.Sscanf(rest, "%x port %x", &p.originNode, &p.originPort) // otherwise it is just a comment
		return nil
	}
	if rest, found := strings.CutPrefix(line, "["); found {
		// A prompt may start with a bracket too, and so may a time.
		c := cursor{rest}
		if _, numbered := c.number(); numbered && (c.rest == "" || c.accept("]")) {
			return p.takePort(line)
		}
		return nil
	}
	c := cursor{strings.TrimLeft(line, "abcdefghijklmnopqrstuvwxyzCHRS")}
	word := line[:len(line)-len(c.rest)]
	if word == "include" || word == "module" || word == "do" || strings.HasPrefix(line, "@[") {
		return errors.New("ibsim's include, module, do and alias lines are not supported; use ibnetdiscover's output from that simulator")
	}
	if nodeType, found := headerWords[word]; found {
		if ports, found := c.number(); found && !linkInfoHeading.MatchString(line) {
			return p.takeHeader(nodeType, ports, c)
		}
	} else if c.accept("=") {
		value, _, _ := strings.Cut(c.rest, "#")
		return p.takeSetting(word, strings.TrimSpace(value))
	}
	return nil
}

func (p *parser) takeSetting(key, value string) (err error) {
	number := func(text string, bits int) uint64 {
		n, bad := strconv.ParseUint(text, 0, bits)
		if bad != nil {
			err = fmt.Errorf("%s is %.40q, which is not a number of %d bits", key, text, bits)
		}
		p.awaitHeader = true
		return n
	}
	switch key {
	case "vendid":
		p.next.VendorID = uint32(number(value, 24))
	case "devid":
		p.next.DeviceID = uint16(number(value, 16))
	case "sysimgguid":
		p.next.SystemGUID = number(value, 64)
	case "width":
		p.defaults.rate.Lanes = 0
		return p.defaults.set(key, value, true)
	case "speed":
		p.defaults.rate.Speed = 0
		return p.defaults.set(key, value, true)
	}
	if nodeType, found := guidKeys[key]; found {
		guid, port0, hasPort0 := strings.Cut(value, "(")
		p.nextGUID[nodeType] = number(guid, 64)
		if hasPort0 && err == nil {
			p.nextPort0, err = parseHex(strings.TrimSuffix(port0, ")"))
		}
	}
	return err
}

func (p *parser) takeHeader(nodeType mad.NodeType, ports int, c cursor) error {
	name, found := c.between(`"`, `"`)
	if !found || name == "" {
		return errors.New(`a node's header reads TYPE PORTS "NAME"; is this one cut short?`)
	}
	node := p.next
	node.Type, node.GUID, node.Name = nodeType, p.nextGUID[nodeType], name
	if err := p.addNode(node, ports); err != nil {
		return err
	}
	added := &p.fabric.Nodes[len(p.fabric.Nodes)-1]
	if nodeType == mad.Switch {
		added.Ports[0].GUID = cmp.Or(p.nextPort0, node.GUID)
		p.nextGUID[nodeType]++
	} else {
		p.nextGUID[nodeType] += uint64(ports) + 1
	}
	p.next.SystemGUID, p.nextPort0, p.awaitHeader = 0, 0, false
	return added.readComment(c.rest)
}

func (p *parser) addNode(node Node, ports int) error {
	p.ports += ports
	earlier, repeated := p.byName[node.Name]
	switch {
	case ports < 1 || ports > maxNodePorts:
		return fmt.Errorf("a node has 1 to %d ports, not %d", maxNodePorts, ports)
	case len(p.fabric.Nodes) == maxNodes || p.ports > maxAllPorts:
		return fmt.Errorf("the limit is %d nodes with %d ports in all", maxNodes, maxAllPorts)
	case repeated:
		return fmt.Errorf("node %.80q was already described on line %d", node.Name, p.guidLines[p.fabric.Nodes[earlier].GUID])
	case node.GUID == 0:
		return errors.New("a node's GUID cannot be 0")
	case p.guidLines[node.GUID] != 0:
		return fmt.Errorf("GUID %#016x already belongs to the node on line %d", node.GUID, p.guidLines[node.GUID])
	}
	node.SystemGUID, node.Ports = cmp.Or(node.SystemGUID, node.GUID), make([]Port, ports+1)
	p.byName[node.Name], p.guidLines[node.GUID] = int32(len(p.fabric.Nodes)), p.line
	p.fabric.Nodes = append(p.fabric.Nodes, node)
	return nil
}

// port0Words begin the end of a switch's header. Old files have no quotes to end the description before them.
var port0Words = regexp.MustCompile(`\s*\b(?:(?:enhanced|base) port 0|lid \d+ lmc).*`)

// readComment takes the description, and a switch's port 0, from the rest of a header.
func (n *Node) readComment(rest string) error {
	_, comment, _ := strings.Cut(rest, "#")
	comment = strings.TrimSpace(comment)
	_, description, after := splitAtQuotes(comment)
	if !strings.HasPrefix(comment, `"`) {
		after = port0Words.FindString(comment)
		description = cmp.Or(strings.TrimSuffix(comment, after), n.Name)
	}
	n.Description = description
	if n.Type != mad.Switch {
		return nil
	}
	n.EnhancedPort0 = strings.Contains(after, "enhanced port 0")
	address, err := parseAddress(after)
	n.Ports[0].LID, n.Ports[0].LMC = address.lid, address.lmc
	return err
}

func (p *parser) chooseOrigin() {
	f := &p.fabric
	for i := range f.Nodes {
		if f.Nodes[i].GUID == p.originNode {
			f.Origin.Node = int32(i)
		}
	}
	node := &f.Nodes[f.Origin.Node]
	if node.Type == mad.Switch {
		return
	}
	f.Origin.Port = 1
	for number := len(node.Ports) - 1; number > 0; number-- {
		if port := &node.Ports[number]; port.Linked() {
			f.Origin.Port = uint8(number)
			if port.GUID == p.originPort {
				return
			}
		}
	}
}
