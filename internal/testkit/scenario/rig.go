package scenario

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
)

const switchPorts = 6

// A Rig is the fabric of one script.
type Rig struct {
	*sim.Fabric
	T      *testing.T
	Design *topology.Fabric

	output strings.Builder
	ports  []*Port
	// smps holds the requests that have arrived during the running command.
	smps []arrival
	// dropped and triggers are by the words "NODE METHOD ATTRIBUTE".
	dropped  []string
	triggers map[string]string
}

type arrival struct {
	node int32
	mad  mad.MAD
}

func (r *Rig) build(d *datadriven.TestData) {
	r.Design, r.ports, r.dropped, r.triggers = new(topology.Fabric), nil, nil, map[string]string{}
	for line := range strings.Lines(d.Input) {
		places := strings.Fields(line)
		for _, place := range places {
			r.add(place, d.HasArg("enhanced"))
		}
		r.Design.Connect(r.End(places[0]), r.End(places[1]), mad.Rate{Lanes: 4, Speed: mad.QDR})
	}
	if names := Values(d, "twin"); names != nil {
		original, twin := &r.Design.Nodes[r.End(names[0]).Node], &r.Design.Nodes[r.End(names[1]).Node]
		twin.GUID = original.GUID
	}
	var err error
	r.Fabric, err = sim.New(r.Design, sim.Options{
		Device: func(_ int32, device *sim.Device) {
			device.PartitionCap, device.MulticastCap = min(device.PartitionCap, 64), min(device.MulticastCap, 64)
		},
		// Traps that repeat wait for the next SMP, so that all runs on the script's goroutine.
		AfterFunc: func(time.Duration, func()) func() bool { return func() bool { return true } },
	})
	r.Must(err)
	r.Filter(r.arrive)
	fabric := r.Fabric
	r.T.Cleanup(func() { fabric.Close() })
}

// add gives the nth node the GUID n<<8, to which its ports add their numbers.
func (r *Rig) add(place string, enhanced bool) {
	name, _, _ := strings.Cut(place, ":")
	if slices.ContainsFunc(r.Design.Nodes, func(n topology.Node) bool { return n.Description == name }) {
		return
	}
	n := topology.Node{Type: mad.Switch, GUID: uint64(len(r.Design.Nodes)+1) << 8, Description: name, EnhancedPort0: enhanced}
	n.Ports = make([]topology.Port, 1+switchPorts)
	if strings.HasPrefix(name, "H") {
		n.Type, n.Ports, n.EnhancedPort0 = mad.Adapter, n.Ports[:3], false
	}
	r.Design.Nodes = append(r.Design.Nodes, n)
}

// End finds a place. Without a port it is a switch's port 0, or an adapter's port 1.
func (r *Rig) End(place string) topology.End {
	name, number, hasPort := strings.Cut(place, ":")
	node := slices.IndexFunc(r.Design.Nodes, func(n topology.Node) bool { return n.Description == name })
	if node < 0 {
		r.T.Fatalf("no node is called %q", name)
	}
	e := topology.End{Node: int32(node)}
	if hasPort {
		port, err := strconv.ParseUint(number, 10, 8)
		r.Must(err)
		e.Port = uint8(port)
	} else if r.Design.Nodes[node].Type != mad.Switch {
		e.Port = 1
	}
	return e
}

func (r *Rig) change(lines string) {
	for line := range strings.Lines(lines) {
		verb, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		switch first, second, _ := strings.Cut(rest, " "); verb {
		case "cut":
			r.Cut(r.End(first))
		case "restore":
			r.Restore(r.End(first))
		case "connect":
			r.Connect(r.End(first), r.End(second))
		case "reboot":
			r.Reboot(r.End(first).Node)
		case "silence", "wake":
			r.SetSilent(r.End(first).Node, verb == "silence")
		case "drop":
			r.dropped = append(r.dropped, rest)
			if rest == "nothing" {
				r.dropped = nil
			}
		case "wait":
			d, err := time.ParseDuration(first)
			r.Must(err)
			time.Sleep(d)
		default:
			r.T.Fatalf("there is no fault %q", verb)
		}
	}
}

func (r *Rig) when(d *datadriven.TestData) {
	r.triggers[strings.TrimPrefix(d.FullCmd(), "when ")] = d.Input
}

func (r *Rig) describe(a arrival) string {
	return fmt.Sprintf("%s %s %s", r.Design.Nodes[a.node].Description, map[mad.Method]string{mad.Get: "Get", mad.Set: "Set"}[a.mad.Method()], a.mad.Attr())
}

func (r *Rig) arrive(at topology.End, m mad.MAD) (drop bool) {
	if m.Method() != mad.Get && m.Method() != mad.Set {
		return false
	}
	a := arrival{at.Node, slices.Clone(m)}
	what := r.describe(a)
	if faults, set := r.triggers[what]; set {
		delete(r.triggers, what)
		r.smps = append(r.smps, arrival{node: -1})
		r.change(faults)
	}
	drop = slices.Contains(r.dropped, what)
	// A retry is not listed again.
	if !slices.ContainsFunc(r.smps, func(b arrival) bool { return b.mad != nil && b.mad.TID()>>5 == m.TID()>>5 }) {
		r.smps = append(r.smps, a)
	}
	return drop
}

// PrintSMPs lists the requests that have reached a node during this command, in order. Each Set has
// a line, which detail may add to, and Gets that follow each other at one node share theirs.
func (r *Rig) PrintSMPs(detail func(set mad.MAD) string) {
	for rest := r.smps; len(rest) > 0; {
		first, length := rest[0], 1
		switch {
		case first.mad == nil:
			r.Printf("  (now)")
		case first.mad.Method() == mad.Set:
			r.Printf("  %s(%#x) %s", r.describe(first), first.mad.Modifier(), detail(first.mad))
		default:
			for length < len(rest) && rest[length].node == first.node && rest[length].mad.Method() == mad.Get {
				length++
			}
			r.Printf("  %s Get %s", r.Design.Nodes[first.node].Description, listAttributes(rest[:length]))
		}
		rest = rest[length:]
	}
}

func listAttributes(gets []arrival) string {
	var words []string
	for len(gets) > 0 {
		attr, count := gets[0].mad.Attr(), 1
		for count < len(gets) && gets[count].mad.Attr() == attr {
			count++
		}
		words, gets = append(words, strings.TrimSuffix(fmt.Sprintf("%s*%d", attr, count), "*1")), gets[count:]
	}
	return strings.Join(words, " ")
}
