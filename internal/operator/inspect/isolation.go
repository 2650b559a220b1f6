package inspect

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/policy/mkeys"
	"github.com/weft-sm/weft/internal/subnet"
)

// Isolation says whom the partitions hold against, by what the ports have confirmed. Only the master
// knows that, so any other manager speaks for its own files.
func (f *Fabric) Isolation(isMaster bool, faults []api.Fault) api.Isolation {
	exposed := slices.ContainsFunc(faults, func(f api.Fault) bool { return f.Kind == mkeys.ExposedFault })
	if !isMaster {
		i := f.policy.Isolation(f.policy.HostKeys(nil), exposed)
		return api.Isolation{Against: i.Against, Message: "by the files of this manager, which is not master, " + i.String()}
	}
	i := f.policy.Isolation(func(yield func([]uint16) bool) {
		for m, p := range f.members {
			counts := f.Nodes[m.Node].Info.Type() == mad.Adapter && (m.Index == 0 || p.Info.State() == mad.Active)
			if counts && p.PKeys != nil && !yield(p.PKeys) {
				return
			}
		}
	}, exposed)
	if strays := f.countStrays(faults); strays > 0 {
		i.Limit(policy.Nobody, fmt.Sprintf("some P_Key tables may not follow the policy (pkey_ faults: %d)", strays))
	}
	if i.Against == policy.Root {
		f.findUnguarded(&i)
	}
	return api.Isolation{Against: i.Against, Message: i.String()}
}

// countStrays counts the faults that may leave a port with a key that it should not have.
func (f *Fabric) countStrays(faults []api.Fault) (count int) {
	for _, fault := range faults {
		// The first two grant nothing, and whether switch ports check is read from the ports.
		kind, aboutKeys := strings.CutPrefix(fault.Kind, "pkey_")
		if !aboutKeys || kind == "table_full" || kind == "slot_reused" || kind == "enforcement" {
			continue
		}
		node, known := f.index(uint64(fault.GUID))
		isCable := known && fault.Port != 0 && int(fault.Port) < len(f.Nodes[node].Ports)
		if !isCable || f.Nodes[node].Ports[fault.Port].Info.State() == mad.Active {
			count++
		}
	}
	return count
}

func (f *Fabric) findUnguarded(i *policy.Isolation) {
	var unchecked, unprotected []subnet.End
	for e, p := range f.EndPorts() {
		isSwitch := f.Nodes[e.Node].IsSwitch()
		if !isSwitch && (!p.Linked() || f.Port(p.Peer).Info.State() != mad.Active) {
			continue
		}
		if p.Info.MKey() != f.policy.Config.MKeys().For(p.GUID) || p.Info.MKeyProtection() == 0 {
			unprotected = append(unprotected, e)
		}
		if isSwitch {
			continue
		}
		if in, out := f.Port(p.Peer).Info.Enforcement(); !in || !out {
			unchecked = append(unchecked, e)
		}
	}
	limit := func(what string, ports []subnet.End) {
		if len(ports) > 0 {
			i.Limit(policy.Users, fmt.Sprintf("%s %v (such ports: %d)", what, f.PortAt(ports[0]), len(ports)))
		}
	}
	limit("no switch port checks the P_Keys of", unchecked)
	limit("the M_Key does not protect", unprotected)
}
