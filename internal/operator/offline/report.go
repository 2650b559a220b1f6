package offline

import (
	"errors"
	"fmt"
	"io"
	"math"
	"text/tabwriter"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/routing"
)

// A Report describes a fabric's routes. The documentation of routing defines the figures.
type Report struct {
	Engine         string  `json:"engine"`
	RoutingSeconds float64 `json:"routing_seconds"`
	VerifySeconds  float64 `json:"verify_seconds"`
	OK             bool    `json:"ok"`
	Switches       int     `json:"switches"`
	Hosts          int     `json:"hosts"`
	LFTBlocks      int     `json:"lft_blocks"`
	VLs            int     `json:"vls"`

	Figures

	// Saved judges the tables in a saved fabric.
	Saved       *Figures `json:"saved,omitempty"`
	HostsCutOff int      `json:"hosts_cut_off,omitempty"`
	Repair      *Repair  `json:"repair,omitempty"`
	Fit         *Fit     `json:"fit,omitempty"`

	Notes    []string `json:"notes,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	refusal  error
}

// Figures judge a set of tables.
type Figures struct {
	BrokenHostRoutes       int       `json:"broken_host_routes"`
	BrokenSMRoutes         int       `json:"broken_sm_routes"`
	BrokenOtherRoutes      int       `json:"broken_other_routes"`
	UnjudgedRoutes         int       `json:"unjudged_routes,omitempty"`
	ForwardingLoops        int       `json:"forwarding_loops"`
	CreditLoop             bool      `json:"credit_loop"`
	CreditLoopWithReplies  bool      `json:"credit_loop_with_replies"`
	CreditLoopWithSwitches bool      `json:"credit_loop_with_switches"`
	Cycle                  []Channel `json:"cycle,omitempty"`

	MeanHops    float64 `json:"mean_hops"`
	MaxLinkLoad int     `json:"max_link_load"`
	Bisection   float64 `json:"bisection"`
	WorstShift  int     `json:"worst_shift"`
}

// A Channel is one step of a credit loop.
type Channel struct {
	GUID        api.GUID `json:"guid"`
	Description string   `json:"description"`
	Port        uint8    `json:"port"`
	VL          uint8    `json:"vl"`
}

// A Repair describes the routes of a daemon that was running when the failure came.
type Repair struct {
	EntriesChanged int     `json:"entries_changed"`
	MaxLinkLoad    int     `json:"max_link_load"`
	Bisection      float64 `json:"bisection"`
}

func round(x float64) float64 { return math.Round(x*1000) / 1000 }

func countHosts(f *topology.Fabric) (hosts int) {
	for e := range f.EndPorts() {
		if e.Port != 0 {
			hosts++
		}
	}
	return hosts
}

func (r *Report) describe(f *topology.Fabric, plan *routing.Plan, v routing.Verdict) error {
	r.Engine, r.VLs, r.Hosts = plan.Engine(), plan.VLs(), countHosts(f)
	for _, row := range plan.Tables() {
		if row != nil {
			r.Switches, r.LFTBlocks = r.Switches+1, r.LFTBlocks+row.Blocks()
		}
	}
	for _, note := range plan.Notes() {
		if note.Warning {
			r.Warnings = append(r.Warnings, note.Text)
		} else {
			r.Notes = append(r.Notes, note.Text)
		}
	}
	if count := countTooFar(f); count > 0 {
		r.Warnings = append(r.Warnings, fmt.Sprintf("%d nodes are more than %d hops from the manager, which cannot configure them", count, mad.MaxHops))
	}
	r.Warnings, r.refusal = append(r.Warnings, v.Warnings...), v.Refusal
	err := r.measure(f, plan, v)
	r.OK = r.Err() == nil
	return err
}

func (r *Figures) measure(f *topology.Fabric, plan *routing.Plan, v routing.Verdict) error {
	r.BrokenHostRoutes, r.BrokenSMRoutes, r.BrokenOtherRoutes = v.BrokenHostRoutes, v.BrokenSMRoutes, v.BrokenOtherRoutes
	r.CreditLoop, r.CreditLoopWithReplies, r.CreditLoopWithSwitches = v.CreditLoop, v.CreditLoopWithReplies, v.CreditLoopWithSwitches
	r.UnjudgedRoutes, r.ForwardingLoops = v.UnjudgedRoutes, v.ForwardingLoops
	for _, c := range v.Cycle {
		node := &f.Nodes[c.From.Node]
		r.Cycle = append(r.Cycle, Channel{api.GUID(node.GUID), node.Description, c.From.Port, c.VL})
	}
	q, err := plan.Measure(plan.Tables())
	r.MeanHops, r.MaxLinkLoad, r.Bisection, r.WorstShift = round(q.MeanHops), q.MaxLinkLoad, round(q.Bisection), q.WorstShift
	return err
}

// Err says why the routes would not bring the fabric up, or is nil.
func (r *Report) Err() error {
	if r.refusal == nil && r.BrokenHostRoutes+r.BrokenSMRoutes > 0 {
		return errors.New("some routes that the fabric needs do not arrive")
	}
	if r.refusal == nil && r.UnjudgedRoutes > 0 {
		return errors.New("the tables are incomplete, so some routes could not be judged")
	}
	return r.refusal
}

// WriteTable prints the figures for a person.
func (r *Report) WriteTable(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	row := func(name, format string, args ...any) { fmt.Fprintf(table, name+"\t"+format+"\n", args...) }
	row("Fabric", "%d switches, %d hosts", r.Switches, r.Hosts)
	if r.HostsCutOff > 0 {
		row("Hosts cut off", "%d", r.HostsCutOff)
	}
	row("Engine", "%s", r.Engine)
	row("VLs", "%d", r.VLs)
	row("Routing time", "%.2f ms for %d table blocks", r.RoutingSeconds*1000, r.LFTBlocks)
	row("Verifying time", "%.2f ms", r.VerifySeconds*1000)
	row("Broken routes", "%d between hosts, %d from or to the subnet manager, %d others", r.BrokenHostRoutes, r.BrokenSMRoutes, r.BrokenOtherRoutes)
	if r.UnjudgedRoutes > 0 {
		row("Unjudged routes", "%d, which come to an entry that the dump lacks", r.UnjudgedRoutes)
	}
	row("Forwarding loops", "%d", r.ForwardingLoops)
	row("Credit loop", "%s", r.CreditLoopText())
	row("Mean hops", "%.3f", r.MeanHops)
	row("Max link load", "%d routes", r.MaxLinkLoad)
	row("Bisection", "%.3f of a link", r.Bisection)
	row("Worst shift", "%d on one link", r.WorstShift)
	if s := r.Saved; s != nil {
		row("Saved tables", "%d broken routes between hosts, %d forwarding loops, max link load %d, bisection %.3f; credit loop: %s",
			s.BrokenHostRoutes, s.ForwardingLoops, s.MaxLinkLoad, s.Bisection, s.CreditLoopText())
	}
	if p := r.Repair; p != nil {
		row("Repair in place", "%d entries changed, max link load %d, bisection %.3f", p.EntriesChanged, p.MaxLinkLoad, p.Bisection)
	}
	if r.Fit != nil {
		return errors.Join(table.Flush(), r.Fit.WriteTable(w))
	}
	return table.Flush()
}

// CreditLoopText says which traffic closes one.
func (r *Figures) CreditLoopText() string {
	switch {
	case r.CreditLoop:
		return "yes, between hosts"
	case r.CreditLoopWithReplies:
		return "yes, with replies"
	case r.CreditLoopWithSwitches:
		return "only with the switches' own traffic"
	}
	return "none"
}
