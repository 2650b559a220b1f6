package sweep

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/weft-sm/weft/internal/sm/discovery"
	"github.com/weft-sm/weft/internal/sm/switchstate"
	"github.com/weft-sm/weft/internal/subnet"
)

// trouble holds the faults that stand, by the part of a sweep that would clear them.
type trouble struct {
	lids, routing []subnet.Fault
	keepers       map[int32]*keeperTrouble
	// restarted holds the keepers whose actors must read their switch again.
	restarted map[int32]bool
	// retried holds the keepers in the last Retry, by GUID.
	retried map[uint64]discovery.Depth
}

type keeperTrouble struct {
	guid   uint64
	faults [switchstate.Steps][]subnet.Fault
}

func (t *trouble) record(index int32, guid uint64, step switchstate.Step, faults []subnet.Fault) {
	k := t.keepers[index]
	if k == nil {
		if len(faults) == 0 {
			return
		}
		if t.keepers == nil {
			t.keepers = map[int32]*keeperTrouble{}
		}
		k = &keeperTrouble{guid: guid}
		t.keepers[index] = k
	}
	k.faults[step] = faults
	if len(slices.Concat(k.faults[:]...)) == 0 {
		delete(t.keepers, index)
	}
}

func (t *trouble) noteRestart(index int32) {
	if t.restarted == nil {
		t.restarted = map[int32]bool{}
	}
	t.restarted[index] = true
}

func (t *trouble) forgetAbsent(net *subnet.Subnet) {
	maps.DeleteFunc(t.keepers, func(i int32, k *keeperTrouble) bool {
		return !net.IsOwner(i) || net.Nodes[i].Info.GUID() != k.guid
	})
}

// A NotUpError is the outcome of a sweep that left part of the fabric unconfigured.
type NotUpError struct {
	cause string
	// Routed means that every switch has the routes that were planned all the same.
	Routed bool
}

func (e *NotUpError) Error() string { return "the subnet is not fully up: " + e.cause }

func incomplete(f subnet.Fault) bool { return f.Severity == subnet.Incomplete }

// reportTrouble publishes the standing faults, and decides whether the subnet is up.
func (s *sweep) reportTrouble() {
	faults, retry := slices.Concat(s.trouble.lids, s.trouble.routing), discovery.Scope{}
	for keeper, fault := range s.explorer.Faults {
		faults = append(faults, fault)
		retry.Add(s.net.Nodes[keeper].Info.GUID(), discovery.Ports)
	}
	for _, k := range s.trouble.keepers {
		own := slices.Concat(k.faults[:]...)
		if faults = append(faults, own...); slices.ContainsFunc(own, incomplete) {
			retry.Add(k.guid, discovery.Everything)
		}
	}
	s.board.SetFaults("sweep", faults)
	if len(retry.Nodes) > 0 || s.routes.unfinished {
		s.Retry = &Request{Scope: retry, Causes: []string{"part of a sweep failed"}}
	}
	for guid := range retry.Nodes {
		s.FreshTrouble = s.FreshTrouble || s.trouble.retried[guid] == 0
	}
	s.trouble.retried = retry.Nodes

	grave := slices.DeleteFunc(faults, func(f subnet.Fault) bool { return !incomplete(f) })
	switch {
	case len(grave) > 0:
		// Ports that are merely not Active are the effect of some other fault.
		first := slices.MinFunc(grave, func(a, b subnet.Fault) int {
			return cmp.Or(cmp.Compare(isEffect(a), isEffect(b)), cmp.Compare(a.Message, b.Message))
		})
		notUp := &NotUpError{first.Message, s.routes.exact && !s.routes.stale}
		if s.Err = notUp; len(grave) > 1 {
			notUp.cause += fmt.Sprintf(" (and %d more faults)", len(grave)-1)
		}
	case s.routes.unfinished:
		s.Err = &NotUpError{cause: "its tables are only partly written"}
	}
}

func isEffect(f subnet.Fault) int {
	if f.Kind == "not_active" {
		return 1
	}
	return 0
}
