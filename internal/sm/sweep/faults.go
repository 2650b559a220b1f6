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
	lids, routing []subnet.Fault
	// steps is by the node GUID of the switch.
	steps map[uint64]*stepFaults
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

// A NotUpError is the outcome of a sweep that left part of the fabric unconfigured.
type NotUpError struct {
	cause string
	// Routed means that every switch has the routes that were planned all the same.
	Routed bool
}

func (e *NotUpError) Error() string { return "the subnet is not fully up: " + e.cause }

func incomplete(f subnet.Fault) bool { return f.Severity == subnet.Incomplete }

// report publishes the snapshot and the standing faults, and decides whether the subnet is up.
func (p *phase) report() (r Reported) {
	p.publish()
	if p.First {
		p.routes.FollowCabling() // every node has changed, which the first repair is not to pay for
	}
	faults := slices.Concat(p.faults.lids, p.faults.routing)
	for owner, fault := range p.explorer.Faults {
		faults = append(faults, fault)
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
	p.status.SetFaults("sweep", faults)
	r.Err = p.verdict(slices.DeleteFunc(faults, func(f subnet.Fault) bool { return !incomplete(f) }))
	p.store.flush()
	if r.Err == nil && !p.MKeyUnstored {
		p.store.forgetFormerMKeys()
	}
	return r
}

func (p *phase) verdict(grave []subnet.Fault) error {
	switch {
	case len(grave) > 0:
		// Ports that are merely not Active are the effect of some other fault.
		first := slices.MinFunc(grave, func(a, b subnet.Fault) int {
			return cmp.Or(cmp.Compare(isEffect(a), isEffect(b)), cmp.Compare(a.Message, b.Message))
		})
		err := &NotUpError{first.Message, p.Routed() && !p.Lagging}
		if len(grave) > 1 {
			err.cause += fmt.Sprintf(" (and %d more faults)", len(grave)-1)
		}
		return err
	case p.Unfinished:
		return &NotUpError{cause: "its tables are only partly written"}
	}
	return nil
}

func isEffect(f subnet.Fault) int {
	if f.Kind == "not_active" {
		return 1
	}
	return 0
}
