package policy

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/weft-sm/weft/internal/state/statedir"
)

const priorityName, mostPriority = "priority", 15

// A chosenPriority is one that the operator has set in the running manager. It decides who is master, so it
// outlasts reloads and restarts, until the files or flags give another than they did. It is zero for none.
type chosenPriority struct {
	Priority  uint8 `json:"priority"`
	InPlaceOf uint8 `json:"in_place_of"`
}

func (c chosenPriority) isSet() bool { return c.Priority != c.InPlaceOf }

// choose notes that the priority is no longer the one of an earlier policy.
func (p *Policy) choose(earlier *Policy) {
	if p.chosen.Priority = p.Config.SMPriority; !earlier.chosen.isSet() {
		p.chosen.InPlaceOf = earlier.Config.SMPriority
	}
}

// keepPriority puts a choice in force again in a policy that has just been read.
func (p *Policy) keepPriority(c chosenPriority) (err error) {
	if !c.isSet() || c.InPlaceOf != p.Config.SMPriority {
		return nil
	}
	p.chosen = c
	p.Warnings = append(slices.Clip(p.Warnings),
		fmt.Sprintf("the priority is %d, as set with weft ctl, and not sm_priority's %d, until either is changed", c.Priority, c.InPlaceOf))
	p.Config, err = p.Config.With("sm_priority", strconv.Itoa(int(c.Priority)))
	return err
}

// RecordPriority stores the operator's choice of priority, or that there is none, for Resume.
func (p *Policy) RecordPriority(state *statedir.Dir) error {
	if !p.chosen.isSet() {
		return state.Remove(priorityName)
	}
	return state.Save(priorityName, p.chosen)
}
