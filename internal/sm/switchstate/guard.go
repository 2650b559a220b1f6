package switchstate

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/subnet"
)

// A directed route is good only while the cables under it are those that were discovered. So every
// exchange of a step is followed by a check of who answers there, and one with Sets also follows a
// check. What a failed check covers does not count, and nothing more is sent in that step.
//
// NodeInfo identifies the switch. While its PortStateChange is clear, none of its links has been down
// since discovery, so it has not restarted and its hosts are where they were. Otherwise each is asked.

// Checks is what the checks of a step have found.
type Checks struct {
	// Strayed means that other devices may not be as they are known: Sets have reached another one, or another
	// manager has been at work. Unchecked means that the first could not be ruled out.
	Strayed, Unchecked bool
	// Changed means that a link of the switch has gone down or up since discovery.
	Changed bool
	// Recabled means that the directed route to the switch leads to another.
	Recabled bool
}

const (
	// promptCheck is how long a check may take, and still stand for the one before the next Sets.
	promptCheck = 250 * time.Millisecond
	// takeoverTime is too short for another manager to have taken over.
	takeoverTime = 500 * time.Millisecond
)

// A guard is the state of one step's checks.
type guard struct {
	wire smp.Exchange
	// broken is the failure of a check of the switch.
	broken error
	// checked is what the last thing sent has proved, if that was a check which passed promptly.
	checked proof
	// newKeys holds the M_Keys that this step has sent, and lid and top what it may have made of those.
	newKeys map[subnet.Route]uint64
	lid     []addressing
	top     []uint16
	// ours is when the switch was last known not to have another manager, or zero.
	ours time.Time
}

// A proof is how much a check shows of a switch.
type proof uint8

const (
	unproven proof = iota
	// identified is enough for table blocks, which can neither hide a restart nor reach a host.
	identified
	undisturbed
)

// An addressing is a port's LID and its SM's.
type addressing [2]uint16

func addressingOf(info *mad.PortInfo) addressing { return addressing{info.LID(), info.SMLID()} }

var (
	errSilent    = errors.New("no answer since it was last discovered")
	errRestarted = errors.New("the switch has restarted")
	errTaken     = errors.New("another manager has changed the switch")
)

// exchange is the smp.Exchange of a step.
func (v *visit) exchange(ops []smp.Op) {
	var live []smp.Op
	all, silent := ops, func(op smp.Op) bool { return v.Net.Port(v.endOf(&op)).Silent }
	if slices.ContainsFunc(ops, silent) {
		live = slices.DeleteFunc(slices.Clone(ops), silent)
		ops = live
	}
	v.exchangeChecked(ops)
	for i := 0; len(ops) < len(all) && i < len(all); i++ {
		if silent(all[i]) {
			smp.Void(all[i:][:1], errSilent)
		} else {
			all[i], live = live[0], live[1:]
		}
	}
}

func (v *visit) exchangeChecked(ops []smp.Op) {
	if len(ops) == 0 {
		return
	}
	writes := ops[0].Method == mad.Set
	switch {
	case v.broken != nil:
		smp.Void(ops, v.broken)
		return
	case writes:
		sent := false
		v.wire.Proven(ops, func(waiting []smp.Op) error {
			err := v.check(waiting, sent, waiting[0].Class == 0 && isPKeyTable(waiting[0].Attr))
			sent = sent || err == nil
			v.expect(waiting, sent)
			return err
		})
		if !sent {
			return
		}
	default:
		v.wire(ops)
	}
	v.checked = unproven
	if err := v.check(ops, writes, false); err != nil {
		smp.Void(ops, err)
	}
}

// endOf returns the end port whose agent an op is for.
func (v *visit) endOf(op *smp.Op) subnet.End {
	switch {
	case v.node.IsSwitch() && op.Route == v.node.Route:
		return v.self
	case op.Route == "":
		return v.Net.Local
	}
	return v.node.Ports[op.Route[len(op.Route)-1]].Peer
}

// expect notes what Sets that are about to be sent may change of that which checks rely on.
func (v *visit) expect(ops []smp.Op, sending bool) {
	for i := 0; sending && i < len(ops); i++ {
		op, e := &ops[i], v.endOf(&ops[i])
		switch info := (*mad.PortInfo)(&op.Data); {
		case op.Class != 0:
		case op.Attr == mad.AttrSwitchInfo:
			v.top = append(v.top, (*mad.SwitchInfo)(&op.Data).LinearTop())
		case op.Attr == mad.AttrPortInfo && uint8(op.Modifier) == e.Port:
			if e == v.self {
				v.lid = append(v.lid, addressingOf(info))
			}
			if info.MKey() != 0 && info.MKey() != op.MKey {
				v.newKeys[op.Route] = info.MKey()
			}
		}
	}
	v.checked = unproven
}

// check makes sure that the routes of some ops lead where they should. With written, Sets have been sent by them.
// With askHosts, the switch's word for its hosts is not enough.
func (v *visit) check(ops []smp.Op, written, askHosts bool) error {
	needed, began := undisturbed, time.Now()
	if (ops[0].Attr == mad.AttrLFT || ops[0].Attr == mad.AttrMFT) && !v.mustAskWhose() {
		needed = identified
	}
	if v.node.IsSwitch() && v.checked < needed && v.broken == nil {
		v.checked, v.broken = needed, v.checkSwitch(needed == identified)
	}
	err := v.broken
	v.out.Recabled = errors.Is(err, smp.ErrElsewhere)
	if err == nil && (askHosts || v.out.Changed || !v.node.IsSwitch()) {
		v.checkHosts(ops, written)
	}
	if err != nil || time.Since(began) >= promptCheck {
		v.checked = unproven
	}
	if errors.Is(err, errTaken) {
		v.out.Strayed = true
	} else if written && err != nil && !errors.Is(err, errRestarted) {
		v.out.Unchecked, v.out.Strayed = true, v.out.Strayed || errors.Is(err, smp.ErrElsewhere)
	}
	return err
}

// mustAskWhose reports whether another manager has had time to take the switch over, and to clear PortStateChange.
func (v *visit) mustAskWhose() bool { return time.Since(v.ours) > takeoverTime }

func (v *visit) checkSwitch(identityOnly bool) error {
	target := smp.To(v.Net, v.self)
	probes := []smp.Op{target.Get(mad.AttrNodeInfo, 0), target.Get(mad.AttrSwitchInfo, 0)}
	if identityOnly {
		probes = probes[:1]
	}
	// No discovery comes before a change of groups, and two masters' trees would make a loop.
	askMaster := identityOnly && v.Step == WriteMFT
	if askMaster {
		probes = append(probes, target.Get(mad.AttrPortInfo, 0))
	}
	v.ask(probes)
	switch err := cmp.Or(smp.Identify(v.Net, v.self, &probes[0]), probes[len(probes)-1].Err()); {
	case err == nil && askMaster:
		return v.checkMaster((*mad.PortInfo)(&probes[1].Data).SMLID())
	case err != nil || identityOnly:
		return err
	}
	info := subnet.ReadSwitchInfo(&probes[1].Data)
	v.out.Changed = v.out.Changed || info.PortStateChange()
	if !slices.Contains(v.top, info.LinearTop()) {
		return changedTo(info.LinearTop())
	}
	v.top = append(v.top[:0], info.LinearTop())
	if !info.PortStateChange() && !v.mustAskWhose() {
		return nil
	}
	// A switch gets its LID before all else, so that a restart always shows.
	port0 := []smp.Op{target.Get(mad.AttrPortInfo, 0)}
	v.ask(port0)
	lid := addressingOf((*mad.PortInfo)(&port0[0].Data))
	if port0[0].OK() && !slices.Contains(v.lid, lid) {
		return changedTo(lid[0])
	}
	v.lid, v.ours = append(v.lid[:0], lid), time.Now()
	return port0[0].Err()
}

func (v *visit) checkMaster(smLID uint16) error {
	if smLID == v.node.Ports[0].Info.SMLID() || smLID == v.Net.Port(v.Net.Local).LID {
		return nil
	}
	return changedTo(smLID)
}

// changedTo explains a top or a LID that this manager did not set. A restart leaves neither.
func changedTo(lid uint16) error {
	if lid == 0 || lid > mad.MaxUnicastLID {
		return errRestarted
	}
	return errTaken
}

// checkHosts voids the ops for the end ports that are not where they were, which the pipeline then does not send.
func (v *visit) checkHosts(ops []smp.Op, written bool) {
	probes := smp.Borrow(0)
	for i := range ops {
		if op := &ops[i]; op.Cause == nil && v.endOf(op) != v.self && !slices.ContainsFunc(probes, func(p smp.Op) bool { return p.Route == op.Route }) {
			probes = append(probes, smp.To(v.Net, v.endOf(op)).Get(mad.AttrNodeInfo, 0))
		}
	}
	v.ask(probes)
	for _, probe := range probes {
		err := smp.Identify(v.Net, v.endOf(&probe), &probe)
		for i := 0; err != nil && i < len(ops); i++ {
			if ops[i].Route == probe.Route {
				smp.Void(ops[i:][:1], err)
			}
		}
		// A host that has taken another's place is read afresh, like every port whose link was down.
		if written && errors.Is(err, smp.ErrElsewhere) && (*mad.NodeInfo)(&probe.Data).Type() == mad.Switch {
			v.out.Strayed = true
		}
	}
	smp.Recycle(probes)
}

// ask exchanges Gets with the M_Key that each port should now have, and failing that with its old one.
func (v *visit) ask(probes []smp.Op) {
	if len(v.newKeys) == 0 {
		v.wire(probes)
		return
	}
	old := slices.Clone(probes)
	for i := range probes {
		probes[i].MKey = cmp.Or(v.newKeys[probes[i].Route], probes[i].MKey)
	}
	v.wire(probes)
	for i := range probes {
		if probes[i].Lost && probes[i].MKey != old[i].MKey {
			probes[i] = *v.wire.One(old[i])
		}
	}
}
