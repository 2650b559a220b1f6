package sweep

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/sm/discovery"
	"github.com/weft-sm/weft/internal/sm/routestate"
	"github.com/weft-sm/weft/routing"
)

// A step is some events, and all that follows from them until the sweeper has to wait.
type step struct {
	// after is time that passes first. With wake, the time that State.Wake gives comes.
	after time.Duration
	wake  bool
	do    []Event
	with  results
	// hang is a phase that does not end in this step.
	hang Phase
	want string
}

func do(events ...Event) []Event { return events }

// policyWith returns a new policy that has no timed sweeps, unless edit gives it some.
func policyWith(edit func(*policy.Policy)) *policy.Policy {
	p := policy.Default()
	if p.Config.SweepInterval = 0; edit != nil {
		edit(p)
	}
	return p
}

func trap(guid uint64) Noticed {
	return Noticed{Request: Request{Scope: at(discovery.Ports, guid)}.Because(fmt.Sprint("a trap from ", guid))}
}

func gathered(guid uint64) Noticed { return Noticed{trap(guid).Request, time.Second} }

func command(r Request) Asked {
	r.Waiters = []chan<- error{make(chan error, 1)}
	return Asked{r.Because("a command")}
}

func failing(guids ...uint64) results {
	return results{Report: do(Reported{Err: errors.New("failed"), Failing: at(discovery.Everything, guids...)})}
}

const bringUp = "discover(everything) elect lids pkeys(all) address route(repair) program activate(all) report UP"

// coldStart is bringUp with fresh routes.
var coldStart = strings.Replace(bringUp, "report", "survey report", 1)

var virtualStart = strings.NewReplacer("elect", "elect vports", "survey", "survey guests").Replace(coldStart)

// owing has a sweep leave the virtual ports of a port at switch 1 unread.
func owing(guid uint64) results {
	return results{Report: do(Reported{VPorts: Request{VPorts: []uint64{guid}, Scope: at(discovery.Poll, 1)}})}
}

var (
	jobAdds = do(JobsChanged{Added: true, Any: true})
	fit     = do(Proposed{Purpose: Fit, Proposal: new(routing.Proposal)})
	begin   = do(Rediscover{"start"})
	up      = step{do: begin, want: "forget " + coldStart}
	asleep  = step{wake: true, want: "never"}
	light   = Request{Scope: discovery.Scope{All: discovery.Poll}}
	cut     = do(found(discovery.Changes{Examined: []int32{1, 2}, Cabling: true}))
	restore = do(Discovered{Changes: discovery.Changes{Cabling: true}, Nodes: 100, NewPaths: true})
	update  = new(routestate.Update)

	unsettled = do(routestate.Installed{Done: true, Unsettled: true})
	unsettle  = step{do: do(trap(1)), with: results{Discover: restore, Program: unsettled}, want: "discover(1:ports) route(repair) program report UP"}
	proposal  = do(Proposed{Purpose: Balance, Proposal: new(routing.Proposal)})
	adopt     = step{do: begin, with: results{Route: do(routestate.Planned{Update: update, Foreign: true}), Program: unsettled}, want: "forget " + bringUp + " survey"}

	polled  = func(p *policy.Policy) { p.Config.SweepInterval = 25 * time.Second }
	virtual = func(p *policy.Policy) { p.Config.VirtEnabled = config.EnableVPorts }
	oneShot = func(p *policy.Policy) { p.Config.Once = true }
)

var nextCases = map[string]struct {
	policy func(*policy.Policy)
	steps  []step
}{
	"nothing runs before the first discovery": {steps: []step{{do: do(trap(1), gathered(2), Released{})}, asleep}},

	"a poll that finds nothing": {steps: []step{up, {do: do(command(light)), want: "discover(poll) report UP answer(<nil>)"}, asleep}},
	"a cut": {steps: []step{up,
		{do: do(trap(1)), with: results{Discover: cut}, want: "discover(1:ports) pkeys(1 2) address route(repair) program activate(1 2) report UP"},
		asleep,
	}},
	"a new host": {steps: []step{up, {
		do:   do(trap(1)),
		with: results{Discover: do(found(discovery.Changes{Examined: []int32{1}, Cabling: true, NewEndPorts: true})), AssignLIDs: do(Assigned{Switches: []int32{3}})},
		want: "discover(1:ports) lids pkeys(1 3) address route(repair) program activate(1 3) report UP",
	}}},
	"a new LID for the manager goes to every port": {steps: []step{up, {
		do:   do(trap(1)),
		with: results{Discover: do(found(discovery.Changes{NewEndPorts: true})), AssignLIDs: do(Assigned{Switches: []int32{0}, Local: true})},
		want: "discover(1:ports) lids pkeys(all) address route(repair) program activate(all) report UP",
	}}},
	"a switch that gets its first table is activated": {steps: []step{up, {
		do:   do(command(Request{Repair: true})),
		with: results{Program: do(routestate.Installed{Done: true, Ready: []int32{7}})},
		want: "route(repair) program activate(7) report UP answer(<nil>)",
	}}},
	"a manager comes or goes": {steps: []step{up,
		{do: do(trap(1)), with: results{Discover: do(found(discovery.Changes{Managers: true}))}, want: "discover(1:ports) elect report UP"},
	}},
	"tables that were forgotten are checked": {steps: []step{up, {
		do:   do(command(Request{Scope: at(discovery.Tables, 1)})),
		with: results{Discover: do(found(discovery.Changes{Examined: []int32{1}, Unknown: true}))},
		want: "discover(1:tables) pkeys(1) address route(check) program activate(1) report UP answer(<nil>)",
	}}},
	"a new policy goes to every switch, once": {steps: []step{up,
		{do: do(Loaded{policyWith(nil)}, command(Request{})), want: "lids pkeys(all) address program activate(all) report UP answer(<nil>)"},
		{do: do(trap(1)), want: "discover(1:ports) report UP"},
	}},
	"another engine replaces the routes": {steps: []step{up, {
		do:   do(Loaded{policyWith(func(p *policy.Policy) { p.Routing.Engines = []string{"updn"} })}, command(Request{})),
		want: "lids pkeys(all) address route(reroute) program activate(all) report UP answer(<nil>)",
	}}},
	"so does another engine at the start": {steps: []step{{
		do: begin, with: results{Elect: do(Elected{OtherEngine: true})},
		want: "forget " + strings.Replace(coldStart, "repair", "reroute", 1),
	}}},
	"fresh routes that are refused are owed no longer": {steps: []step{up,
		{
			do: do(command(Request{Reroute: true})), with: results{Route: do(routestate.Planned{Update: update, Refused: errors.New("refused")})},
			want: "route(reroute) program report UP answer(refused)",
		},
		{do: do(trap(1)), want: "discover(1:ports) report UP"},
	}},
	"fresh routes that are partly written are finished": {steps: []step{up,
		{
			do: do(command(Request{Reroute: true})), with: results{Program: do(routestate.Installed{}), Report: do(Reported{Err: errors.New("partly")})},
			want: "route(reroute) program report DOWN(partly) answer(partly)",
		},
		{wake: true, want: "20ms: route(reroute) program report UP"},
	}},
	"fresh routes that had to go around a frozen switch are made again": {steps: []step{up,
		{
			do: do(command(Request{Repair: true})), with: results{Program: do(routestate.Installed{Done: true, Refresh: true}), Report: do(Reported{Err: errors.New("partly")})},
			want: "route(repair) program report DOWN(partly) answer(partly)",
		},
		{wake: true, want: "20ms: route(reroute) program report UP"},
	}},
	"LIDs that were short are tried again when cables change": {steps: []step{
		{do: begin, with: results{AssignLIDs: do(Assigned{LIDsShort: true})}, want: up.want},
		{do: do(trap(1)), want: "discover(1:ports) report UP"},
		{do: do(trap(1)), with: results{Discover: cut}, want: "discover(1:ports) lids pkeys(1 2) address route(repair) program activate(1 2) report UP"},
	}},
	"an M_Key goes out once it could be stored": {steps: []step{
		{do: begin, with: results{AssignLIDs: do(Assigned{MKeyUnstored: true})}, want: up.want},
		{do: do(trap(1)), with: results{AssignLIDs: do(Assigned{MKeyUnstored: true})}, want: "discover(1:ports) lids report UP"},
		{do: do(trap(1)), want: "discover(1:ports) lids pkeys(all) address program activate(all) report UP"},
	}},
	"one survey runs at a time, and that of a repair between sweeps": {steps: []step{up,
		{do: do(command(Request{Repair: true})), want: "route(repair) program report UP answer(<nil>)"},
		{do: do(Surveyed{}, trap(1)), want: "discover(1:ports) report UP survey"},
		{do: do(Surveyed{})},
	}},

	"what arrives during a sweep folds into one": {steps: []step{up,
		{do: do(trap(1)), hang: Discover, want: "discover(1:ports)"},
		{do: do(trap(2), trap(3), command(light)), hang: Discover},
		{do: do(trap(2), command(Request{Scope: at(discovery.Tables, 3), Reroute: true})), hang: Discover},
		{want: "report UP discover(poll 2:ports 3:tables) route(reroute) program report UP answer(<nil>) answer(<nil>)"},
	}},
	"a policy that arrives during a sweep waits for the next": {steps: []step{up,
		{do: do(trap(1)), hang: Discover, want: "discover(1:ports)"},
		{do: do(Loaded{policyWith(nil)}, command(Request{})), want: "report UP lids pkeys(all) address program activate(all) report UP answer(<nil>)"},
	}},
	"a storm is gathered, and does not put its sweep off": {steps: []step{up,
		{do: do(gathered(1))},
		{after: 900 * time.Millisecond, do: do(gathered(2))},
		{do: do(trap(3)), want: "discover(3:ports) report UP"},
		{wake: true, want: "100ms: discover(1:ports 2:ports) report UP"},
		asleep,
	}},

	"a pause holds back all but commands": {policy: polled, steps: []step{up,
		{do: do(Pause{true}, trap(1), gathered(2))},
		asleep,
		{do: do(command(light)), want: "discover(poll) report UP answer(<nil>)"},
		{after: 2 * time.Second, do: do(Pause{false}), want: "discover(everything 2:ports) route(repair) program report UP"},
		{do: do(Pause{false})},
	}},
	"a pause does not hold back the undoing of stray Sets": {steps: []step{up,
		{
			do: do(Pause{true}, command(Request{Repair: true})), with: results{Program: do(Checked{Strayed: true}, routestate.Installed{}), Report: do(Reported{Err: errStrayed})},
			want: fmt.Sprintf("route(repair) program report DOWN(%v) answer(%[1]v)", errStrayed),
		},
		{wake: true, want: "20ms: " + strings.Replace(bringUp, "everything", "tables", 1)},
		{do: do(trap(1))},
	}},

	"polls, and the background check": {policy: polled, steps: []step{up,
		{wake: true, want: "25s: discover(poll) report UP"},
		{after: 5 * time.Second, do: do(trap(1)), want: "discover(1:ports) report UP"},
		{wake: true, want: "20s: discover(poll) report UP"},
		{wake: true, want: "10s: discover(part 0/1) report UP"},
		{after: 5 * time.Second, do: do(command(light)), want: "discover(poll) report UP answer(<nil>)"},
		{wake: true, want: "25s: discover(poll) report UP"},
	}},
	"a large fabric is checked part by part": {policy: func(p *policy.Policy) { p.Config.SweepInterval = time.Hour }, steps: []step{
		{do: begin, with: results{Discover: do(Discovered{Changes: discovery.Changes{Cabling: true}, Nodes: 100, Blocks: 10_000})}, want: up.want},
		{wake: true, with: results{Discover: do(Discovered{Nodes: 100, Blocks: 10_000})}, want: "20s: discover(part 1/3) report UP"},
		{wake: true, with: results{Discover: do(Discovered{Nodes: 100, Blocks: 10_000})}, want: "20s: discover(part 2/3) report UP"},
		{wake: true, want: "20s: discover(part 0/3) report UP"},
	}},
	"force_heavy_sweep": {policy: func(p *policy.Policy) { polled(p); p.Config.ForceHeavySweep = true }, steps: []step{up,
		{wake: true, want: "25s: discover(tables) report UP"},
	}},
	"a part that fails is tried ever less often, and fresh trouble soon": {steps: []step{up,
		{do: do(trap(1)), with: failing(1), want: "discover(1:ports) report DOWN(failed)"},
		{wake: true, with: failing(1), want: "20ms: discover(1:everything) report DOWN(failed)"},
		{wake: true, with: failing(1), want: "40ms: discover(1:everything) report DOWN(failed)"},
		{after: 30 * time.Millisecond, do: do(trap(3)), with: failing(1), want: "discover(3:ports) report DOWN(failed)"},
		{wake: true, with: failing(1, 2), want: "50ms: discover(1:everything) report DOWN(failed)"},
		{wake: true, want: "20ms: discover(1:everything 2:everything) report UP"},
		asleep,
	}},
	"links that changed during a sweep are no failure of its command": {steps: []step{up,
		{
			do: do(command(light)), with: results{Report: do(Reported{Failing: at(discovery.Poll, 1)})},
			want: fmt.Sprintf("discover(poll) report DOWN(%v) answer(<nil>)", errChanging),
		},
		{wake: true, want: "20ms: discover(1:poll) report UP"},
	}},
	"a discovery that fails is tried again, even in a pause": {steps: []step{
		{do: do(Pause{true}, begin[0]), with: results{Discover: do(Discovered{Err: errors.New("no port")})}, want: "forget discover(everything) DOWN(no port) forget"},
		{do: do(command(light)), want: "answer(no port)"},
		{wake: true, with: results{Discover: do(Discovered{Err: errors.New("no port")})}, want: "20ms: forget discover(everything) DOWN(no port) forget"},
		{wake: true, want: "40ms: " + up.want},
	}},
	"a manager that was relinked begins afresh at once": {steps: []step{up, {
		do: do(trap(1)), with: results{Discover: do(Discovered{Err: discovery.ErrRelinked})},
		want: fmt.Sprintf("discover(1:ports) DOWN(%v) %s", discovery.ErrRelinked, up.want),
	}}},
	"a standby waits to be told": {policy: polled, steps: []step{
		{
			do: begin, with: results{Elect: do(Elected{NotMaster: errors.New("another is")})},
			want: fmt.Sprintf("forget discover(everything) elect DOWN(%v: another is) forget", ErrNotMaster),
		},
		{do: do(trap(1), gathered(2), command(light)), want: fmt.Sprintf("answer(%v: another is)", ErrNotMaster)},
		asleep, up,
	}},
	"suspending answers all who wait, and a late result starts nothing": {policy: polled, steps: []step{up,
		{do: do(command(light)), hang: Discover, want: "discover(poll)"},
		{do: do(command(light), Suspend{errors.New("away")}, cut[0]), want: "forget answer(away) answer(away)"},
		{do: cut},
		asleep,
	}},
	"stopping is for good": {steps: []step{up,
		{do: do(Stop{errors.New("stopped")}), want: "forget"},
		{do: do(begin[0], Suspend{errors.New("away")}, begin[0], command(light)), want: "answer(stopped)"},
		asleep,
	}},

	"a phase that passes its deadline ends the term": {steps: []step{
		{do: begin, hang: Discover, want: "forget discover(everything)"},
		{wake: true, want: "15m0s: overdue " + up.want},
		{do: do(command(Request{Repair: true})), hang: Route, want: "route(repair)"},
		{after: time.Minute, hang: Program, want: "program"},
		{wake: true, want: "1m2s: overdue forget answer(the sweep was abandoned: the program phase passed its deadline) " + coldStart},
	}},

	"--once ends after one sweep": {policy: oneShot, steps: []step{
		{do: begin, want: "forget " + coldStart + " forget exit(<nil>)"},
		{do: begin},
	}},
	"virtual ports are read before keys and started last, and the subnet does not wait for them": {policy: virtual, steps: []step{
		{do: begin, with: owing(7), want: "forget " + virtualStart + " discover(1:poll) vports report UP"},
		{do: do(trap(1)), with: results{Discover: cut}, want: "discover(1:ports) vports pkeys(1 2) address route(repair) program activate(1 2) guests report UP"},
	}},
	"--once waits for the sweep that starts virtual ports": {policy: func(p *policy.Policy) { virtual(p); oneShot(p) }, steps: []step{
		{do: begin, with: owing(7), want: "forget " + virtualStart + " discover(1:poll) vports report UP forget exit(<nil>)"},
	}},
	"a sweep after cables were found moved discovers first": {steps: []step{
		{do: begin, with: results{Report: do(Checked{Recabled: true}, Reported{Err: errors.New("failed"), Failing: at(discovery.Everything, 1)})}, want: "forget " + strings.Replace(coldStart, "UP", "DOWN(failed)", 1)},
		{do: do(command(Request{})), want: "discover(1:everything) report UP answer(<nil>)"},
	}},
	"--once tries four times": {policy: oneShot, steps: []step{
		{do: begin, with: failing(1), want: "forget " + strings.Replace(coldStart, "UP", "DOWN(failed)", 1)},
		{wake: true, with: failing(2), want: "20ms: discover(1:everything) report DOWN(failed)"},
		{wake: true, with: failing(3), want: "40ms: discover(2:everything) report DOWN(failed)"},
		{wake: true, with: failing(4), want: "80ms: discover(3:everything) report DOWN(failed) forget exit(failed)"},
	}},
	"--once waits for no local port": {policy: oneShot, steps: []step{
		{do: begin, with: results{Discover: do(Discovered{Err: errors.New("no port")})}, want: "forget discover(everything) DOWN(no port) forget exit(no port)"},
	}},
	"--once ends at a deadline": {policy: oneShot, steps: []step{
		{do: begin, hang: Elect, want: "forget discover(everything) elect"},
		{wake: true, want: "1m2s: overdue forget exit(the elect phase passed its deadline)"},
	}},

	"after stray Sets nothing is activated until all tables are read back": {steps: []step{up,
		{
			do: do(trap(1)), with: results{Discover: cut, WritePKeys: do(Checked{Strayed: true, Unchecked: true}, Configured{}), Report: do(Reported{Err: errStrayed})},
			want: fmt.Sprintf("discover(1:ports) pkeys(1 2) report DOWN(%v)", errStrayed),
		},
		{do: do(trap(2)), want: strings.Replace(bringUp, "everything", "tables 2:ports", 1)},
	}},
	"stray Sets in the first sweep have it begin afresh": {steps: []step{{
		do: begin, with: results{Address: do(Checked{Strayed: true}, Configured{})},
		want: fmt.Sprintf("forget discover(everything) elect lids pkeys(all) address report DOWN(%v) %s", errStrayed, up.want),
	}}},
	"Sets that could not be checked count as stray if a trunk has moved": {steps: []step{up,
		{
			do: do(command(Request{Repair: true})), with: results{Program: do(Checked{Unchecked: true}, routestate.Installed{Done: true}), Report: failing(1)[Report]},
			want: "route(repair) program report DOWN(failed) answer(failed)",
		},
		{
			wake: true, with: results{Discover: do(found(discovery.Changes{Moved: true})), Report: do(Reported{Err: errStrayed})},
			want: fmt.Sprintf("20ms: discover(1:everything) report DOWN(%v)", errStrayed),
		},
		{wake: true, want: "40ms: discover(tables) elect lids pkeys(all) address program activate(all) report UP"},
		{do: do(trap(1)), with: results{Discover: do(found(discovery.Changes{Moved: true}))}, want: "discover(1:ports) report UP"},
	}},

	"a rebalance waits until the cabling is steady": {steps: []step{up, unsettle,
		{after: 3 * time.Second, do: unsettle.do, with: unsettle.with, want: unsettle.want},
		{after: time.Second, do: do(trap(1)), want: "discover(1:ports) report UP"},
		{wake: true, want: "4s: propose(balance)"},
		{do: proposal, want: "program(balance) report UP"},
		asleep,
	}},
	"but not for ever": {policy: func(p *policy.Policy) { p.Config.RebalanceDelay = time.Minute }, steps: slices.Concat([]step{up, unsettle},
		slices.Repeat([]step{{after: 50 * time.Second, do: unsettle.do, with: unsettle.with, want: unsettle.want}}, 14),
		[]step{{wake: true, want: "20s: propose(balance)"}},
	)},
	"a repair does not wait for its calculation, and goes before its proposal": {steps: []step{up, unsettle,
		{wake: true, want: "5s: propose(balance)"},
		{do: do(trap(1)), with: results{Discover: restore}, want: unsettle.want},
		{do: append(do(trap(1)), proposal...), with: results{Discover: restore}, want: unsettle.want + " program(balance) report UP"},
		asleep,
	}},
	"a proposal that has given way is taken up again": {steps: []step{up,
		{do: do(command(Request{Rebalance: true})), want: "propose(balance)"},
		{do: proposal, hang: Program, want: "program(balance)"},
		{
			do: do(trap(1)), with: results{Program: do(routestate.Installed{Done: true})},
			want: "report UP discover(1:ports) report UP program(balance) report UP answer(<nil>)",
		},
		asleep,
	}},
	"one that is outdated is made again, at once if the operator waits": {steps: []step{up,
		{do: do(command(Request{Rebalance: true})), want: "propose(balance)"},
		{do: proposal, with: results{Program: do(routestate.Installed{Done: true, Finished: true, Outdated: true})}, want: "program(balance) report UP propose(balance)"},
		{do: do(Proposed{Purpose: Balance, Err: errors.New("no")}), want: "answer(no)"},
		unsettle,
		{wake: true, want: "5s: propose(balance)"},
		{do: proposal, with: results{Program: do(routestate.Installed{Done: true, Finished: true, Outdated: true})}, want: "program(balance) report UP"},
		{wake: true, want: "5s: propose(balance)"},
	}},
	"routes that have replaced all others are judged anew": {steps: []step{up,
		{do: do(command(Request{Rebalance: true})), want: "propose(balance)"},
		{
			do: proposal, with: results{Program: do(routestate.Installed{Done: true, Finished: true, Replaced: true})},
			want: "program(balance) report UP answer(<nil>) route(repair) program report UP",
		},
	}},
	"those who wait for one are told when the fabric is forgotten": {steps: []step{up,
		{do: do(command(Request{Rebalance: true})), want: "propose(balance)"},
		{do: do(Suspend{errors.New("away")}), want: "forget answer(away)"},
	}},
	"a cable that is released or undrained is first made usable": {steps: []step{up,
		{do: do(Released{}), with: results{Program: unsettled}, want: "route(repair) program report UP"},
		{wake: true, want: "5s: propose(balance)"},
		{do: do(Proposed{Purpose: Balance})},
		{do: do(command(Request{Repair: true, Rebalance: true})), want: "route(repair) program report UP propose(balance)"},
		{do: proposal, want: "program(balance) report UP answer(<nil>)"},
	}},
	"a job is fitted once, and its operator waits until that is installed": {steps: []step{up,
		{do: jobAdds, want: "propose(fit)"},
		{do: do(FitAwaited{make(chan error, 1)})},
		{do: fit, want: "program(fit) report UP answer(<nil>)"},
		asleep,
	}},
	"jobs are fitted again after a repair and a rebalance, until none is left": {steps: []step{up,
		{do: do(JobsChanged{Any: true})},
		{do: unsettle.do, with: unsettle.with, want: unsettle.want + " propose(fit)"},
		{do: do(Proposed{Purpose: Fit})},
		{wake: true, want: "5s: propose(balance)"},
		{do: proposal, want: "program(balance) report UP propose(fit)"},
		{do: do(Proposed{Purpose: Fit}, JobsChanged{})},
		unsettle,
	}},
	"a new master fits them too": {steps: []step{
		{do: jobAdds},
		{do: begin, want: up.want + " propose(fit)"},
	}},
	"weft's own routes are rebalanced after a restart": {steps: []step{
		{do: begin, with: results{Program: unsettled}, want: up.want},
		{wake: true, want: "5s: propose(balance)"},
	}},
	"also by --once": {policy: oneShot, steps: []step{
		{do: begin, with: results{Program: unsettled}, want: "forget " + coldStart + " propose(balance)"},
		{do: do(trap(1)), want: "discover(1:ports) report UP"},
		{do: proposal, want: "program(balance) report UP forget exit(<nil>)"},
	}},
	"another manager's stay until there are new paths": {steps: []step{adopt, asleep,
		{do: do(trap(1)), with: results{Discover: cut, Program: unsettled}, want: "discover(1:ports) pkeys(1 2) address route(repair) program activate(1 2) report UP"},
		asleep, unsettle,
		{wake: true, want: "5s: propose(balance)"},
	}},
	"or many more hosts": {steps: []step{adopt,
		{do: do(trap(1)), with: results{Discover: do(Discovered{Changes: discovery.Changes{Cabling: true}, Nodes: 120}), Program: unsettled}, want: unsettle.want},
		{wake: true, want: "5s: propose(balance)"},
	}},
	"or a switch that had no table": {steps: []step{
		{do: begin, with: results{Route: do(routestate.Planned{Update: update, Foreign: true, NewSwitches: true}), Program: unsettled}, want: "forget " + bringUp + " survey"},
		{wake: true, want: "5s: propose(balance)"},
	}},
	"no rebalance if that is off": {policy: func(p *policy.Policy) { p.Config.Rebalance = false }, steps: []step{up,
		unsettle, asleep,
	}},
	"nor while sweeps are, unless it is asked for": {steps: []step{up, unsettle,
		{wake: true, want: "5s: propose(balance)"},
		{do: append(do(Pause{true}), proposal...)},
		{do: do(command(Request{Rebalance: true})), want: "program(balance) report UP propose(balance)"},
	}},
}

func (p *player) play(s step) string {
	p.words, p.now = nil, p.now.Add(s.after)
	switch wake := p.state.Wake(); {
	case s.wake && wake.IsZero():
		return "never"
	case s.wake:
		p.say("%v:", wake.Sub(p.now))
		p.now = wake
		p.next(Woken{})
	case len(s.do) > 0:
		p.next(s.do...)
	}
	p.run(s.with, s.hang)
	return strings.Join(p.words, " ")
}

func newPlayer(t *testing.T, edit func(*policy.Policy)) *player {
	p := &player{t: t, now: time.Unix(1000, 0)}
	p.next(Loaded{policyWith(edit)})
	return p
}

func TestNext(t *testing.T) {
	for name, c := range nextCases {
		t.Run(name, func(t *testing.T) {
			p := newPlayer(t, c.policy)
			for i, s := range c.steps {
				if got := p.play(s); got != s.want {
					t.Fatalf("step %d:\n got %s\nwant %s", i, got, s.want)
				}
			}
		})
	}
}

func TestRetriesComeAtLeastEveryTenSeconds(t *testing.T) {
	p := newPlayer(t, nil)
	p.play(step{do: begin, with: failing(1)})
	for range 100 {
		p.play(step{wake: true, with: failing(1)})
	}
	if wait := p.state.Wake().Sub(p.now); wait != 10*time.Second {
		t.Errorf("the next is in %v", wait)
	}
}

func TestVirtualPortsThatCannotBeReadAreTriedLessAndLessOften(t *testing.T) {
	p := newPlayer(t, virtual)
	p.play(step{do: begin})
	p.state.VPortsOwed = []uint64{7}
	p.play(step{do: do(trap(1)), with: owing(7)})
	for _, want := range []time.Duration{20, 40, 80} {
		if wait := p.state.Wake().Sub(p.now); wait != want*time.Millisecond {
			t.Fatalf("the next try is in %v, and not %d ms", wait, want)
		}
		p.play(step{wake: true, with: owing(7)})
	}
	if p.play(step{wake: true}); !p.state.Wake().IsZero() {
		t.Error("they are tried again after they were read")
	}
}

func TestAReloadReleasesKeptKeysEvenIfItsSweepStrays(t *testing.T) {
	p := newPlayer(t, nil)
	p.play(up)
	p.play(step{do: do(Loaded{policyWith(nil)}, command(Request{Release: true})), with: results{AssignLIDs: do(Checked{Strayed: true}, Assigned{})}})
	if p.play(step{wake: true, hang: WritePKeys}); !p.state.ReleaseOwed {
		t.Error("the next sweep does not")
	}
	if p.play(step{}); p.state.ReleaseOwed {
		t.Error("all later sweeps do too")
	}
}

func TestAReloadReleasesKeptKeysAfterARediscoveryUnlessAnotherIsMaster(t *testing.T) {
	for interruption, want := range map[Event]bool{Rediscover{"a hidden manager"}: true, Suspend{ErrNotMaster}: false} {
		p := newPlayer(t, nil)
		p.play(up)
		p.play(step{do: do(trap(1)), hang: Discover})
		p.state, _ = Next(p.state, do(Loaded{policyWith(nil)}, command(Request{Release: true}), interruption), p.now)
		if p.state.ReleaseOwed != want {
			t.Errorf("after %T, a release is owed: %t", interruption, !want)
		}
	}
}

func TestAStormLeavesFewCauses(t *testing.T) {
	p := newPlayer(t, nil)
	p.play(up)
	p.play(step{do: do(trap(1), trap(1), trap(2), trap(3), trap(4)), hang: Discover})
	if got := p.state.Running.Cause(); got != "a trap from 1; a trap from 2; a trap from 3" {
		t.Error(got)
	}
}
