package inspect

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/internal/text/plain"
)

// A bad cable that carries traffic does the most harm, and one that has recovered the least.
var urgency = map[string]int{"in_use": -1, "recovered": 1}

// BadCables ranks the cables to replace: those with troubles, and those that are disabled or down between two switches.
func (f *Fabric) BadCables() []api.BadCable {
	cables := map[status.Place]*api.BadCable{}
	cable := func(ends [2]status.CableEnd, state string) *api.BadCable {
		c := cmp.Or(cables[ends[0].Place], cables[ends[1].Place])
		if c == nil {
			c = &api.BadCable{Ends: [2]api.Port{f.remembered(ends[0]), f.remembered(ends[1])}}
			cables[ends[0].Place] = c
		}
		c.State = state
		return c
	}
	for _, s := range f.State.Suspects {
		c := cable(s.Ends, f.useOf(s))
		for _, t := range s.Troubles {
			c.Score, c.Spared = c.Score+t.Weight, plain.Text(f.Names.Rename(s.Spared))
			c.Evidence = append(c.Evidence, api.Evidence{
				Port: c.Ends[t.End], Kind: t.Kind, Message: plain.Text(t.Evidence), Counts: t.Counts, Since: t.Since, Last: t.Last, Standing: t.Standing,
			})
		}
	}
	for _, m := range f.missingCables() {
		if m.Ends[1].Switch && !f.isGone(m.Ends[0]) && !f.isGone(m.Ends[1]) && !f.isDisabled(m) {
			c := cable(m.Ends, "down")
			c.Score, c.Evidence = c.Score+1, append(c.Evidence, api.Evidence{Port: c.Ends[0], Kind: "cable_down", Message: "has no link", Since: m.Since, Standing: true})
		}
	}
	for _, d := range f.State.Disabled {
		if d.Ends[1].GUID != 0 {
			c, message := cable(d.Ends, "disabled"), "was disabled by "+d.By
			if d.Reason != "" {
				message += ": " + d.Reason
			}
			c.Evidence = append(c.Evidence, api.Evidence{Port: f.remembered(d.Ends[0]), Kind: "disabled", Message: plain.Text(message), Since: d.Since, Standing: true})
		}
	}
	var ranked []api.BadCable
	for _, at := range slices.SortedFunc(maps.Keys(cables), status.Place.Compare) {
		cables[at].Score = math.Round(10*cables[at].Score) / 10
		ranked = append(ranked, *cables[at])
	}
	slices.SortStableFunc(ranked, func(a, b api.BadCable) int {
		return cmp.Or(cmp.Compare(urgency[a.State], urgency[b.State]), cmp.Compare(b.Score, a.Score))
	})
	return ranked
}

func (f *Fabric) useOf(s status.Suspect) string {
	e, present := f.end(s.Ends[0].Place)
	switch {
	case !present || !f.Port(e).Linked():
		return "down"
	case !slices.ContainsFunc(s.Troubles, func(t status.Trouble) bool { return t.Standing }):
		return "recovered"
	case f.whyUnused(e) == "drained":
		return "drained"
	case s.Held:
		return "held"
	}
	return "in_use"
}

// Disabled lists the ports that are kept off.
func (f *Fabric) Disabled() []api.Disabled {
	list := []api.Disabled{}
	for _, d := range f.State.Disabled {
		shown := api.Disabled{Port: f.remembered(d.Ends[0]), Reason: plain.Text(d.Reason), By: plain.Text(d.By), Since: d.Since}
		if d.Ends[1].GUID != 0 {
			shown.Peer = new(f.remembered(d.Ends[1]))
		}
		list = append(list, shown)
	}
	return list
}

// IsKeptOff reports whether a port is among the Disabled.
func (f *Fabric) IsKeptOff(at status.Place) bool { return f.unused[at] == disabled }

// IsOff reports whether a port is in the fabric, and physically disabled.
func (f *Fabric) IsOff(at status.Place) bool {
	e, present := f.end(at)
	return present && f.Port(e).Info.PhysicalState() == mad.PhysicalDisabled
}

// IsSwitchAt reports whether a place's node is a switch, or was when it was last seen.
func (f *Fabric) IsSwitchAt(at status.Place) bool {
	if i, present := f.index(at.GUID); present {
		return f.Nodes[i].IsSwitch()
	}
	return slices.ContainsFunc(f.formerEnds(), func(e status.CableEnd) bool { return e.GUID == at.GUID && e.Switch })
}

// SlowSwitches returns a fault for each switch whose cables to other switches are all slower than is usual at their
// far ends, although they run as fast as their ends allow. It leaves out those whose rate has been accepted.
func (f *Fabric) SlowSwitches(accepted func(guid uint64, mbps int) bool) (faults []subnet.Fault) {
	usual, fastest := make([]mad.Rate, len(f.Nodes)), make([]mad.Rate, len(f.Nodes))
	var rates []mad.Rate
	for sw, n := range f.Switches() {
		rates = rates[:0]
		for number := range n.Ports {
			if p := &n.Ports[number]; f.IsTrunk(subnet.End{Node: sw, Port: uint8(number)}) && p.Info.State() > mad.Down {
				rates = append(rates, p.Rate())
			}
		}
		slices.SortFunc(rates, compareRates)
		if len(rates) > 0 {
			usual[sw], fastest[sw] = rates[len(rates)/2], rates[len(rates)-1]
		}
	}
	for sw, n := range f.Switches() {
		var expected mad.Rate
		for number := range n.Ports {
			e := subnet.End{Node: sw, Port: uint8(number)}
			if !f.IsTrunk(e) {
				continue
			}
			far := usual[f.Port(e).Peer.Node]
			if compareRates(far, fastest[sw]) <= 0 {
				expected = mad.Rate{}
				break
			}
			if _, degraded := f.BestRate(e); !degraded { // or else it is a fault of its own
				expected = far
			}
		}
		if expected.Mbps() > 0 && !accepted(n.Info.GUID(), fastest[sw].Mbps()) {
			faults = append(faults, subnet.Fault{Kind: "slow_switch", GUID: n.Info.GUID(), Message: fmt.Sprintf(
				"%s runs all its cables to other switches at %v or less, where those mostly run at %v", n.Name(), fastest[sw], expected)})
		}
	}
	return faults
}
