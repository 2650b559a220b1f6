package topology

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode"

	"github.com/weft-sm/weft/hw/mad"
)

// words are what ibnetdiscover's format calls one type of node.
var words = map[mad.NodeType]struct{ header, guidKey, namePrefix string }{
	mad.Adapter: {"Ca", "caguid", "H"},
	mad.Switch:  {"Switch", "switchguid", "S"},
	mad.Router:  {"Rt", "rtguid", "R"},
}

func (n *Node) standardName() string {
	return fmt.Sprintf("%s-%016x", words[n.Type].namePrefix, n.GUID)
}

// Write prints the fabric as ibnetdiscover would, for Parse and for ibsim. The origin's node
// comes first, because ibsim attaches its clients there. Characters of a description that would
// be read as syntax or are not printable become underscores.
func (f *Fabric) Write(to io.Writer) error {
	w := writer{bufio.NewWriter(to), f, f.usableNames()}
	if origin := int(f.Origin.Node); origin < len(f.Nodes) && f.Nodes[origin].Type != 0 {
		fmt.Fprintf(w, "#\n# Topology file: written by weft\n#\n%s %016x port %016x\n",
			originComment, f.Nodes[origin].GUID, f.Port(f.Origin).GUID)
		w.node(origin)
	}
	for i := range f.Nodes {
		if f.Nodes[i].Type != 0 && i != int(f.Origin.Node) {
			w.node(i)
		}
	}
	return w.Flush()
}

// plainName matches the names that ibsim's files, console and clients all accept.
var plainName = regexp.MustCompile(`^[\w.:/+-][\w.:/+ -]{0,30}$`)

// usableNames keeps the nodes' own names if they all can be kept.
func (f *Fabric) usableNames() []string {
	names, taken, usable := make([]string, len(f.Nodes)), map[string]bool{}, true
	for i := range f.Nodes {
		if node := &f.Nodes[i]; node.Type != 0 {
			names[i] = cmp.Or(node.Name, node.standardName())
			usable = usable && !taken[names[i]] && plainName.MatchString(names[i])
			taken[names[i]] = true
		}
	}
	for i := 0; !usable && i < len(names); i++ {
		names[i] = f.Nodes[i].standardName()
	}
	return names
}

// quotable fits a description between quotes, and into a NodeDescription.
func quotable(description, forbidden string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) || r == unicode.ReplacementChar || strings.ContainsRune(forbidden, r) {
			return '_'
		}
		return r
	}, description[:min(len(description), mad.DataSize)])
}

type writer struct {
	*bufio.Writer
	fabric *Fabric
	names  []string
}

func (w writer) node(index int) {
	n := &w.fabric.Nodes[index]
	word := words[n.Type]
	fmt.Fprintf(w, "\nvendid=%#x\ndevid=%#x\nsysimgguid=%#x\n%s=%#x", n.VendorID, n.DeviceID, n.SystemGUID, word.guidKey, n.GUID)
	if n.Type == mad.Switch {
		fmt.Fprintf(w, "(%x)", n.Ports[0].GUID)
	}
	fmt.Fprintf(w, "\n%s\t%d \"%s\"\t\t# \"%s\"", word.header, len(n.Ports)-1, w.names[index], quotable(n.Description, `"`))
	if n.Type == mad.Switch {
		kind := "base"
		if n.EnhancedPort0 {
			kind = "enhanced"
		}
		fmt.Fprintf(w, " %s port 0 lid %d lmc %d", kind, n.Ports[0].LID, n.Ports[0].LMC)
	}
	fmt.Fprintln(w)
	for number := range n.Ports {
		if n.Ports[number].Linked() {
			w.port(n, number)
		}
	}
}

func (w writer) port(n *Node, number int) {
	port := &n.Ports[number]
	far, farPort := &w.fabric.Nodes[port.Peer.Node], w.fabric.Port(port.Peer)
	var guid, address, farGUID string
	if n.Type != mad.Switch {
		guid, address = fmt.Sprintf("(%x) ", port.GUID), fmt.Sprintf("lid %d lmc %d ", port.LID, port.LMC)
	}
	if far.Type == mad.Switch {
		farPort = &far.Ports[0]
	} else {
		farGUID = fmt.Sprintf("(%x) ", farPort.GUID)
	}
	rate := mad.Rate{Lanes: cmp.Or(port.Rate.Lanes, defaultRate.Lanes), Speed: cmp.Or(port.Rate.Speed, defaultRate.Speed)}
	// ibsim takes any = on a port's line for an option.
	fmt.Fprintf(w, "[%d]%s\t\"%s\"[%d]%s\t\t# %s\"%s\" lid %d %v\n", number, guid, w.names[port.Peer.Node], port.Peer.Port,
		farGUID, address, quotable(far.Description, `"=`), farPort.LID, rate)
}
