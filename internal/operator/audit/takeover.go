package audit

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/internal/text/plain"
)

// A takeover is predicted by letting the real manager make one, on a copy of the fabric. Whatever it reads
// there that has not been read from the real fabric is read now, and it starts again.

// A Rehearsal runs a manager on a copy of its stored state, until it is master and has nothing left to do.
// It calls handOver if it finds itself a standby. An error means that it has refused the fabric.
type Rehearsal func(ctx context.Context, open func() (hw.Transport, error), handOver func()) (*Rehearsed, error)

// Rehearsed is what the manager showed at the end.
type Rehearsed struct {
	Up     bool
	Faults []status.Fault
	Events []status.Event
}

// mostRehearsals allows for reads that depend on the answers to earlier ones.
const mostRehearsals = 5

func (a *auditor) previewTakeover() {
	if a.Rehearse == nil {
		return
	}
	for round := 1; ; round++ {
		r := &rehearsal{auditor: a, written: map[question]bool{}, Takeover: api.Takeover{Writes: map[string]int{}, PortChanges: map[string]int{}, Routing: []string{}}}
		result, err := r.run()
		if err != nil {
			a.find(api.Error, "takeover", "weft would not take over: %v", err)
			return
		}
		if len(r.unread) == 0 || round == mostRehearsals || a.wire.err != nil {
			a.report.Takeover = &r.Takeover
			r.reportDisruption()
			r.reportFaults(result)
			return
		}
		a.get(r.unread, nil)
	}
}

// A rehearsal is one takeover of a copy.
type rehearsal struct {
	*auditor
	api.Takeover
	// unread lists the Gets whose answers were made up, and written holds those that were not, since a Set came first.
	unread  []question
	written map[question]bool
	// obeyed is false after a handover if weft took over only because the master then stopped.
	obeyed atomic.Bool
}

func (r *rehearsal) run() (*Rehearsed, error) {
	fabric, _, err := r.copy.Simulate(sim.Options{})
	if err != nil {
		return nil, err
	}
	defer fabric.Close()
	fabric.Filter(r.observe)
	handOver, err := r.standIn(fabric)
	if err != nil {
		return nil, err
	}
	result, err := r.Rehearse(r.ctx, func() (hw.Transport, error) { return fabric.Attach(r.net.Local) }, func() {
		r.Handover = true
		handOver()
	})
	if err == nil {
		fabric.Filter(nil)
		r.compare(fabric)
	}
	return result, err
}

// observe sees each request as it arrives.
func (r *rehearsal) observe(at subnet.End, m mad.MAD) (drop bool) {
	q := question{at, m.Class(), m.Attr(), m.Modifier()}
	if int(at.Node) >= len(r.net.Nodes) || q.class == mad.ClassSA || q.class == mad.ClassPerformance || q.class.IsSMP() && q.attr == mad.AttrSMInfo {
		return false
	}
	if q.at = r.net.EndPort(at); q.class.IsSMP() {
		q.class = 0
	}
	whole := q.class == 0 && (slices.Contains(discovered, q.attr) || q.attr == mad.AttrLFT)
	switch m.Method() {
	case mad.Get:
		if !whole && !r.asked[q] && !r.written[q] {
			r.asked[q], r.unread = true, append(r.unread, q)
		}
	case mad.Set:
		if !whole {
			r.written[q] = true
		}
		if !smp.IsRetry(m) {
			r.count(q, (*mad.PortInfo)(m.Data()))
		}
	}
	return false
}

func (r *rehearsal) count(q question, info *mad.PortInfo) {
	r.Writes[q.attr.In(q.class)]++
	if q.class == 0 && q.attr == mad.AttrPortInfo && info.ClientReregister() {
		r.Reregistrations++
	}
	if q.class == 0 && q.attr == mad.AttrPortInfo && info.State() == mad.Down {
		r.LinkResets++
	}
}

// portFields are those of PortInfo that a manager sets.
var portFields = map[string]func(*mad.PortInfo) any{
	"LID": func(p *mad.PortInfo) any { return p.LID() }, "LMC": func(p *mad.PortInfo) any { return p.LMC() },
	"MasterSMLID": func(p *mad.PortInfo) any { return p.SMLID() }, "MasterSMSL": func(p *mad.PortInfo) any { return p.SMSL() },
	"GidPrefix": func(p *mad.PortInfo) any { return p.Prefix() }, "SubnetTimeout": func(p *mad.PortInfo) any { return p.SubnetTimeout() },
	"M_Key": func(p *mad.PortInfo) any { return p.MKey() }, "M_KeyProtectBits": func(p *mad.PortInfo) any { return p.MKeyProtection() },
	"M_KeyLeasePeriod": func(p *mad.PortInfo) any { return p.MKeyLease() },
	"PortState":        func(p *mad.PortInfo) any { return p.State() }, "NeighborMTU": func(p *mad.PortInfo) any { return p.NeighborMTU() },
	"OperationalVLs": func(p *mad.PortInfo) any { return p.OperationalVLs() }, "VLHighLimit": func(p *mad.PortInfo) any { return p.VLHighLimit() },
	"HOQLife": func(p *mad.PortInfo) any { return p.HOQLife() }, "VLStallCount": func(p *mad.PortInfo) any { return p.VLStallCount() },
	"LinkWidthEnabled":     func(p *mad.PortInfo) any { return p.WidthsEnabled() },
	"LinkSpeedEnabled":     func(p *mad.PortInfo) any { return [3]uint8{p.SpeedsEnabled(), p.ExtendedSpeedsEnabled(), p[56]} },
	"LinkDownDefaultState": func(p *mad.PortInfo) any { return p[33] & 0x0f },
	"ErrorThresholds":      func(p *mad.PortInfo) any { return p[53] },
	"PartitionEnforcement": func(p *mad.PortInfo) any { return p[43] & 0x0c },
}

// compare counts what is no longer as it was read.
func (r *rehearsal) compare(fabric *sim.Fabric) {
	comparePort := func(e subnet.End) {
		p := r.net.Port(e)
		if e == r.net.EndPort(e) && p.PKeysKnown && !slices.Equal(p.PKeys, fabric.PKeys(e)) {
			r.PKeyTables++
		}
		now := fabric.PortInfo(e)
		for name, field := range portFields {
			if field(now) != field(&p.Info) {
				r.PortChanges[name]++
			}
		}
	}
	for e := range r.net.LinkedPorts() {
		comparePort(e)
	}
	for m, v := range r.guests {
		r.compareGuest(v, fabric.VPorts(m.End))
	}
	for sw := range r.net.Switches() {
		comparePort(subnet.End{Node: sw})
		before, after := r.copy.Nodes[sw].LFT, fabric.LFT(sw)
		for lid := 1; lid < max(len(before), len(after)); lid++ {
			if entry(before, lid, len(r.net.Nodes[sw].Ports)) != entry(after, lid, len(r.net.Nodes[sw].Ports)) {
				r.LFTEntries++
			}
		}
	}
}

func entry(row []byte, lid, ports int) byte {
	if lid >= len(row) || int(row[lid]) >= ports {
		return mad.NoRoute
	}
	return row[lid]
}

// reportDisruption names what running jobs would notice.
func (r *rehearsal) reportDisruption() {
	var effects []string
	for _, e := range []struct {
		count int
		what  string
	}{
		{r.PortChanges["LID"], "the LIDs of %d ports"}, {r.PortChanges["GidPrefix"], "the subnet prefix of %d ports"},
		{r.PortChanges["VPortLID"], "the LIDs of %d virtual ports"}, {r.PortChanges["VPortState"], "the state of %d virtual ports, which go down"},
		{r.PKeyTables, "the P_Keys of %d ports"}, {r.LinkResets, "the settings of %d links, which go down for that"},
	} {
		if e.count > 0 {
			effects = append(effects, fmt.Sprintf(e.what, e.count))
		}
	}
	if effects != nil && !r.isCold() {
		r.find(api.Warning, "disruption", "a takeover would change %s; if that is not meant, weft's files differ from the master's", strings.Join(effects, ", and "))
	}
}

// reportFaults passes on what the manager said, and the faults that it was left with.
func (r *rehearsal) reportFaults(result *Rehearsed) {
	r.Up = result.Up
	if r.Handover && !r.obeyed.Load() {
		r.find(api.Error, "handover", "weft would refuse the handover, since the master cannot show its m_key, and would write the following only once the master had stopped; "+
			"take over with the master's keys, and change them afterwards")
	}
	for _, e := range result.Events {
		if text := plain.Text(r.Policy.NodeNames.Rename(e.Message)); e.Kind == "routing" && !slices.Contains(r.Routing, text) {
			r.Routing = append(r.Routing, text)
		}
	}
	nodes, finders := r.nodesByGUID(), map[string]finder{}
	for _, f := range result.Faults {
		severity, kind := api.Warning, "takeover_"+f.Kind
		if f.Severity >= subnet.Error {
			severity = api.Error
		}
		at, placed := r.net.ByGUID(f.GUID)
		if node, isNode := nodes[f.GUID]; isNode && int(f.Port) < len(r.net.Nodes[node].Ports) && (f.Port != 0 || !placed) {
			at, placed = subnet.End{Node: node, Port: f.Port}, true
		}
		switch reported := slices.ContainsFunc(r.report.Findings, func(known api.AuditFinding) bool { return known.Kind == f.Kind }); {
		case reported:
		case f.Kind == "routing" && severity == api.Warning:
			r.Routing = append(r.Routing, plain.Text(r.Policy.NodeNames.Rename(f.Message)))
		case placed:
			if finders[kind] == nil {
				finders[kind] = r.finder(severity, kind, "after a takeover, weft would report the fault "+f.Kind)
			}
			finders[kind](at, "%s", strings.TrimLeft(strings.TrimPrefix(r.detail(at, &f.Fault), r.net.PortName(at)), ", "))
		default:
			r.find(severity, kind, "after a takeover, weft would report: %s", r.Policy.NodeNames.Rename(f.Message))
		}
	}
}
