package sweep

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/weft-sm/weft/internal/sm/discovery"
	"github.com/weft-sm/weft/internal/sm/switchstate"
	"github.com/weft-sm/weft/internal/subnet"
)

// faults holds those that stand, by the part of a sweep that would clear them.
type faults struct {
	lids, virtualLIDs, routing []subnet.Fault
	// steps is by the node GUID of the switch.
	steps map[uint64]*stepFaults
	// changed holds the switches whose links were seen to change during this sweep.
	changed discovery.Scope
	// reported holds the messages of those that the last sweep ended with.
	reported map[string]bool
}

type stepFaults [switchstate.Steps][]subnet.Fault

func (f *faults) record(owner *subnet.Node, step switchstate.Step, faults []subnet.Fault) {
	guid := owner.Info.GUID()
	if f.steps[guid] == nil && len(faults) > 0 {
		f.steps[guid] = new(stepFaults)
	}
	if own := f.steps[guid]; own != nil {
		own[step] = faults
	}
}

// forgetRestarts clears the faults of actors that restarted, once their switches are read again. The step that failed may not be needed twice.
func (f *faults) forgetRestarts(scope discovery.Scope) {
	for guid, steps := range f.steps {
		for step := 0; max(scope.All, scope.Nodes[guid]) >= discovery.Everything && step < len(steps); step++ {
			steps[step] = slices.DeleteFunc(steps[step], func(f subnet.Fault) bool { return f.Kind == "actor_restarted" })
		}
	}
}

// A NotUpError is the outcome of a sweep that left part of the fabric unconfigured.
type NotUpError struct {
	cause string
	// Routed means that every switch has the routes that were planned all the same.
	Routed bool
	// Fresh is nil unless the sweep failed in something that had not failed before, other than hearing from a node.
	Fresh error
}

func (e *NotUpError) Error() string { return "the subnet is not fully up: " + e.cause }

func incomplete(f subnet.Fault) bool { return f.Severity == subnet.Incomplete }

// report publishes the snapshot and the standing faults, and decides whether the subnet is up.
func (p *phase) report() (r Reported) {
	p.publish()
	if p.First {
		p.routes.FollowCabling() // every node has changed, which the first repair is not to pay for
	}
	faults, unheard := slices.Concat(p.faults.lids, p.faults.routing), []subnet.Fault(nil)
	r.Failing, p.faults.changed = p.faults.changed, discovery.Scope{}
	r.Toggled, p.toggled = p.toggled, false
	if p.Virtual {
		r.VPorts = p.reportVPorts()
	}
	for owner, fault := range p.explorer.Faults {
		unheard = append(unheard, fault)
		r.Failing.Add(p.net.Nodes[owner].Info.GUID(), discovery.Ports)
	}
	for guid, steps := range p.faults.steps {
		own := slices.Concat(steps[:]...)
		if i, present := p.net.Find(guid); !present || !p.net.IsOwner(i) || len(own) == 0 {
			delete(p.faults.steps, guid)
			continue
		}
		faults = append(faults, own...)
		if slices.ContainsFunc(own, incomplete) {
			r.Failing.Add(guid, discovery.Everything)
		}
	}
	p.status.SetFaults("sweep", slices.Concat(unheard, faults))
	r.Err = p.verdict(unheard, slices.DeleteFunc(faults, func(f subnet.Fault) bool { return !incomplete(f) }))
	p.store.flush()
	if r.Err == nil && !p.MKeyUnstored {
		p.store.mkeys.Settle(p.Net())
		p.store.saveMKeys()
	}
	if r.Err == nil && !p.store.KeepsKeys() && len(p.hidingGuests()) == 0 {
		p.store.saveSettled(p.Policy.Partitions)
	}
	return r
}

func (p *phase) verdict(unheard, failed []subnet.Fault) error {
	before := p.faults.reported
	p.faults.reported = map[string]bool{}
	for _, f := range failed {
		p.faults.reported[f.Message] = true
	}
	err := &NotUpError{cause: summarize(slices.Concat(unheard, failed)), Routed: p.Routed() && !p.Lagging && !p.Strayed}
	fresh := summarize(slices.DeleteFunc(failed, func(f subnet.Fault) bool { return before[f.Message] }))
	switch {
	case p.Strayed:
		err.cause, fresh = errStrayed.Error(), errStrayed.Error()
	case err.cause == "" && p.Unfinished:
		err.cause = "its tables are only partly written"
	case err.cause == "":
		return nil
	}
	if fresh != "" || p.FreshOwed {
		err.Fresh = &NotUpError{cause: cmp.Or(fresh, err.cause)}
	}
	return err
}

// summarize names the likeliest cause among some faults, and counts the rest.
func summarize(faults []subnet.Fault) string {
	if len(faults) == 0 {
		return ""
	}
	// Ports that are merely not Active are the effect of some other fault.
	text := slices.MinFunc(faults, func(a, b subnet.Fault) int {
		return cmp.Or(cmp.Compare(isEffect(a), isEffect(b)), cmp.Compare(a.Message, b.Message))
	}).Message
	if len(faults) > 1 {
		text += fmt.Sprintf(" (and %d more faults)", len(faults)-1)
	}
	return text
}

func isEffect(f subnet.Fault) int {
	if f.Kind == "not_active" {
		return 1
	}
	return 0
}
