package sweep

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft-sm/weft/internal/sm/discovery"
	"github.com/weft-sm/weft/internal/sm/routestate"
)

// results holds what some phases are to come to. The others find nothing amiss.
type results map[Phase][]Event

// A player takes the sweeper's part, and writes down what Next has it do.
type player struct {
	t     *testing.T
	state State
	now   time.Time
	words []string
}

func (p *player) say(format string, args ...any) {
	p.words = append(p.words, fmt.Sprintf(format, args...))
}

// next calls Next, and checks that this changes no other state.
func (p *player) next(events ...Event) {
	p.t.Helper()
	given, before := p.state, fmt.Sprintf("%+v", p.state)
	state, work := Next(given, events, p.now)
	after := fmt.Sprintf("%+v %+v", state, work)
	// Another future of the same state shows any memory that the two share.
	other := Request{Scope: at(discovery.Tables, 1, 2, 99), Waiters: []chan<- error{nil}}.Because("another cause")
	Next(given, slices.Concat([]Event{Asked{other}, Noticed{other, time.Hour}}, events), p.now)
	if fmt.Sprintf("%+v", given) != before || fmt.Sprintf("%+v %+v", state, work) != after {
		p.t.Errorf("%T changed a state that Next was given or has returned", events[len(events)-1])
	}
	p.state = state
	p.record(work)
}

func (p *player) record(work Work) {
	if o := work.Ended; o != nil && o.Err == nil {
		p.say("UP")
	} else if o != nil {
		p.say("DOWN(%v)", o.Err)
	}
	if work.Overdue != nil {
		p.say("overdue")
	}
	if work.Forget {
		p.say("forget")
	}
	for _, answer := range work.Answers {
		p.say("answer(%v)", answer.Err)
	}
	if work.Exit != nil {
		p.say("exit(%v)", work.Exit.Err)
	}
	if s := &p.state.Running; work.Start {
		p.say("%s%s", s.Phase, detail(s))
	}
	if work.Survey {
		p.say("survey")
	}
	for purpose, start := range work.Propose {
		if start {
			p.say("propose(%s)", purposes[purpose])
		}
	}
}

var purposes = [Purposes]string{Fit: "fit", Balance: "balance"}

var depths = map[discovery.Depth]string{discovery.Poll: "poll", discovery.Ports: "ports", discovery.Everything: "everything", discovery.Tables: "tables"}

// detail says what a phase is to work on.
func detail(s *Sweep) string {
	var parts []string
	switch s.Phase {
	case Discover:
		if s.Scope.All > 0 {
			parts = append(parts, depths[s.Scope.All])
		}
		for _, guid := range slices.Sorted(maps.Keys(s.Scope.Nodes)) {
			parts = append(parts, fmt.Sprintf("%d:%s", guid, depths[s.Scope.Nodes[guid]]))
		}
		if s.Scope.Parts > 0 {
			parts = append(parts, fmt.Sprintf("part %d/%d", s.Scope.Part, s.Scope.Parts))
		}
	case WritePKeys, Activate:
		if parts = []string{"all"}; !s.AllSwitches {
			parts = strings.Fields(strings.Trim(fmt.Sprint(slices.Compact(slices.Sorted(slices.Values(s.Switches)))), "[]"))
		}
	case Route:
		parts = []string{[]string{"check", "repair", "reroute"}[s.Routing]}
	case Program:
		if s.Proposal == nil {
			return ""
		}
		parts = []string{purposes[s.Purpose]}
	default:
		return ""
	}
	return "(" + strings.Join(parts, " ") + ")"
}

// usual is the result of a phase on a healthy fabric of 100 nodes.
func usual(s *Sweep) Event {
	switch s.Phase {
	case Discover:
		return found(discovery.Changes{Cabling: s.First, NewEndPorts: s.First})
	case Elect:
		return Elected{}
	case ReadVPorts:
		return VPortsRead{}
	case AssignLIDs:
		return Assigned{}
	case Route:
		if s.Routing == routestate.Check {
			return routestate.Planned{}
		}
		return routestate.Planned{Update: new(routestate.Update), Fresh: s.First || s.Routing != routestate.Repair}
	case Program:
		if s.Planned.Update != nil || s.Proposal != nil {
			return routestate.Installed{Done: true, Finished: s.Proposal != nil}
		}
	case Report:
		return Reported{}
	}
	return Configured{}
}

// run ends phases until none is running or the next is to hang. Each of the results is used once.
func (p *player) run(given results, hang Phase) {
	p.t.Helper()
	given = maps.Clone(given)
	for s := &p.state.Running; s.Phase != 0 && s.Phase != hang; {
		events, ok := given[s.Phase]
		if delete(given, s.Phase); !ok {
			events = []Event{Checked{}, usual(s)}
		}
		p.next(events...)
	}
	for phase := range given {
		p.t.Errorf("the %s phase has not run", phase)
	}
}

func at(depth discovery.Depth, guids ...uint64) (scope discovery.Scope) {
	for _, guid := range guids {
		scope.Add(guid, depth)
	}
	return scope
}

func found(changes discovery.Changes) Discovered {
	return Discovered{Changes: changes, Nodes: 100, Blocks: 50}
}
