// Package simconsole applies text commands, ibsim's and some more, to an embedded fabric.
package simconsole

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/text/textfile"
)

// A Console knows a fabric's nodes by name. Locate is safe on any goroutine.
type Console struct {
	fabric *sim.Fabric
	cables *topology.Fabric
	byName map[string]int32
}

// New returns a console for a fabric that was built from cables.
func New(fabric *sim.Fabric, cables *topology.Fabric) *Console {
	c := &Console{fabric, cables, map[string]int32{}}
	// Names outrank descriptions, and the first of several nodes the rest.
	for i, n := range slices.Backward(cables.Nodes) {
		c.byName[n.Description] = int32(i)
	}
	for i, n := range slices.Backward(cables.Nodes) {
		c.byName[n.Name] = int32(i)
	}
	delete(c.byName, "")
	return c
}

func (c *Console) find(name string) (int32, error) {
	node, ok := c.byName[name]
	if !ok {
		return 0, fmt.Errorf("no node is named %q", name)
	}
	return node, nil
}

// Locate returns the end port at which a client of the named node attaches:
// port 0 of a switch, or the first cabled port of a host. No name means the topology's origin.
func (c *Console) Locate(name string) (topology.End, error) {
	if name == "" {
		return c.cables.Origin, nil
	}
	node, err := c.find(name)
	if err != nil || c.cables.Nodes[node].Type == mad.Switch {
		return topology.End{Node: node}, err
	}
	cabled := slices.IndexFunc(c.cables.Nodes[node].Ports, func(p topology.Port) bool { return p.Linked() })
	return topology.End{Node: node, Port: uint8(max(cabled, 1))}, nil
}

// A place is a node, or one of its ports.
type place struct {
	node int32
	// ports holds the port named, or else all but port 0.
	ports []topology.End
}

type command struct {
	usage string
	run   func(c *Console, at place, rest string) error
}

var errUsage = errors.New("bad arguments")

func onPorts(fault func(*sim.Fabric, topology.End)) func(*Console, place, string) error {
	return func(c *Console, at place, rest string) error {
		if rest != "" {
			return errUsage
		}
		for _, e := range at.ports {
			fault(c.fabric, e)
		}
		return nil
	}
}

func onNode(fault func(*sim.Fabric, int32)) func(*Console, place, string) error {
	return func(c *Console, at place, rest string) error {
		if rest != "" {
			return errUsage
		}
		fault(c.fabric, at.node)
		return nil
	}
}

var commands = map[string]command{
	"unlink":         {`Unlink "NODE"[PORT]`, onPorts((*sim.Fabric).Cut)},
	"relink":         {`ReLink "NODE"[PORT]`, onPorts((*sim.Fabric).Restore)},
	"link":           {`Link "NODE"[PORT] "NODE"[PORT]`, (*Console).link},
	"error":          {`Error "NODE"[PORT] PERCENT`, (*Console).loss},
	"performanceset": {`PerformanceSet "NODE"[PORT] PortCounters.NAME=INCREASE`, (*Console).count},
	"degrade":        {`Degrade "NODE"[PORT] RATE, such as 1xSDR`, (*Console).degrade},
	"trap":           {`Trap "NODE"[PORT] 129|130|131 [TIMES]`, (*Console).trap},
	"reboot":         {`Reboot "NODE"`, onNode((*sim.Fabric).Reboot)},
	"silence":        {`Silence "NODE"`, onNode(func(f *sim.Fabric, node int32) { f.SetSilent(node, true) })},
	"wake":           {`Wake "NODE"`, onNode(func(f *sim.Fabric, node int32) { f.SetSilent(node, false) })},
	"adaptive":       {`Adaptive "NODE"`, onNode(func(f *sim.Fabric, node int32) { f.SetAdaptive(node, false) })},
	"planarize":      {`Planarize "NODE"`, onNode((*sim.Fabric).SetPlanarized)},
	"vport":          {`VPort "NODE"[PORT] INDEX GUID [shared], or VPort "NODE"[PORT] INDEX none`, (*Console).vport},
	"describe":       {`Describe "NODE" TEXT`, (*Console).describe},
}

// Help lists the commands, one a line.
func Help() string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(commands)) {
		fmt.Fprintln(&text, commands[name].usage)
	}
	return text.String()
}

// Run applies one command.
func (c *Console) Run(line string) error {
	word, rest := textfile.FirstWord(line)
	command, ok := commands[strings.ToLower(word)]
	if !ok {
		return fmt.Errorf("unknown command %q; try Help", word)
	}
	at, rest, err := c.parsePlace(rest)
	if err == nil {
		err = command.run(c, at, rest)
	}
	if errors.Is(err, errUsage) {
		return fmt.Errorf("usage: %s", command.usage)
	}
	return err
}

var placeSyntax = regexp.MustCompile(`^\s*"([^"]*)"\s*(?:\[(\d+)\])?\s*(.*?)\s*$`)

func (c *Console) parsePlace(text string) (at place, rest string, err error) {
	match := placeSyntax.FindStringSubmatch(text)
	if match == nil {
		return at, "", errUsage
	}
	if at.node, err = c.find(match[1]); err != nil {
		return at, "", err
	}
	for number := 1; number < len(c.cables.Nodes[at.node].Ports); number++ {
		if match[2] == "" || match[2] == strconv.Itoa(number) {
			at.ports = append(at.ports, topology.End{Node: at.node, Port: uint8(number)})
		}
	}
	if len(at.ports) == 0 {
		return at, "", fmt.Errorf("%q has no port %s", match[1], match[2])
	}
	return at, match[3], nil
}

func (c *Console) link(near place, rest string) error {
	far, rest, err := c.parsePlace(rest)
	if err != nil || rest != "" || len(near.ports) != 1 || len(far.ports) != 1 || near.ports[0] == far.ports[0] {
		return cmp.Or(err, errUsage)
	}
	c.fabric.Connect(near.ports[0], far.ports[0])
	return nil
}

func (c *Console) loss(at place, rest string) error {
	percent, err := strconv.ParseUint(rest, 10, 8)
	if err != nil || percent > 100 {
		return errUsage
	}
	for _, e := range at.ports {
		c.fabric.SetLoss(e, float64(percent)/100)
	}
	return nil
}

func (c *Console) count(at place, rest string) error {
	field, value, _ := strings.Cut(rest, "=")
	_, name, _ := strings.Cut(field, ".")
	increase, err := strconv.ParseUint(value, 0, 64)
	if err != nil {
		return errUsage
	}
	for _, e := range at.ports {
		if err := c.fabric.AddToCounter(e, name, increase); err != nil {
			return err
		}
	}
	return nil
}

func (c *Console) degrade(at place, rest string) error {
	for _, lanes := range []uint8{1, 2, 4, 8, 12} {
		for speed := mad.SDR; speed <= mad.XDR; speed++ {
			if rate := (mad.Rate{Lanes: lanes, Speed: speed}); strings.EqualFold(rate.String(), rest) {
				return onPorts(func(f *sim.Fabric, e topology.End) { f.Degrade(e, rate) })(c, at, "")
			}
		}
	}
	return errUsage
}

func (c *Console) trap(at place, rest string) error {
	word, rest := textfile.FirstWord(rest)
	number, errNumber := textfile.Number(word, mad.TrapLinkIntegrity, mad.TrapFlowControl)
	times, errTimes := textfile.Number(cmp.Or(strings.TrimSpace(rest), "1"), 1, 1000)
	if errNumber != nil || errTimes != nil {
		return errUsage
	}
	for range times {
		for _, e := range at.ports {
			c.fabric.Trap(e, uint16(number))
		}
	}
	return nil
}

func (c *Console) describe(at place, text string) error {
	c.fabric.SetDescription(at.node, text)
	return nil
}

// vport acts on the port at which the node's clients attach, unless another is named.
func (c *Console) vport(at place, rest string) error {
	words := strings.Fields(strings.ToLower(rest))
	if len(words) < 2 || len(words) > 3 || len(words) == 3 && (words[2] != "shared" || words[1] == "none") {
		return errUsage
	}
	n := &c.cables.Nodes[at.node]
	if n.Type != mad.Adapter {
		return fmt.Errorf("%q is not an adapter", n.Description)
	}
	port := at.ports[max(slices.IndexFunc(at.ports, func(e topology.End) bool { return c.cables.Port(e).Linked() }), 0)]
	index, err := textfile.Number(words[0], 1, math.MaxUint16)
	if err != nil {
		return fmt.Errorf("the index %w", err)
	}
	if words[1] == "none" {
		c.fabric.RemoveVPort(port, uint16(index))
		return nil
	}
	guid, err := textfile.GUID(words[1])
	if err != nil {
		return err
	}
	c.fabric.AddVPort(port, uint16(index), sim.VPort{GUID: guid, Description: fmt.Sprintf("guest %d", index), SharesLID: len(words) == 3})
	return nil
}
