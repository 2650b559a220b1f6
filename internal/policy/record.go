package policy

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/policy/tenant"
	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/internal/state/statedir"
)

// The files that tell a manager which starts what was in force.
const (
	recordName = "partitions"
	guardsName = "options"
)

// A record says that a partition file was in force.
type record struct {
	File string `json:"file"`
	partition.History
}

// Resume returns the policy of a manager that starts: with the P_Keys that it generated before, the priority that it
// was given, and a warning for each record that cannot be read.
func (p *Policy) Resume(state *statedir.Dir) (*Policy, error) {
	next := *p
	var r record
	var recordErr error
	if p.Config.PartitionConfigFile != "" { // without one, Check refuses for as long as the record is damaged
		recordErr = state.Load(recordName, &r)
	}
	if recordErr == nil && len(r.Generated) > 0 {
		if err := next.readFiles(r.History); err != nil {
			return nil, err
		}
	}
	for _, err := range []error{recordErr, state.Load(guardsName, new(config.Guards))} {
		if err != nil {
			next.Warnings = append(slices.Clip(next.Warnings), "the files cannot be held against those that were in force: "+err.Error())
		}
	}
	var chosen chosenPriority
	err := state.Load(priorityName, &chosen)
	if err == nil && chosen.Priority <= mostPriority {
		return &next, next.keepPriority(chosen)
	}
	next.Warnings = append(slices.Clip(next.Warnings), fmt.Sprint("a priority that was set with weft ctl is lost: ", cmp.Or(err, errors.New("it is out of range"))))
	return &next, nil
}

// Check refuses a policy with which a manager that starts would drop a protection by accident.
// Load does the same for a reload.
func (p *Policy) Check(state *statedir.Dir) error {
	if p.reloaded {
		return nil
	}
	state = state.ReadOnly()
	return cmp.Or(p.checkPartitions(state), p.checkOptions(state), p.Spares(tenant.Open(shared.Inspect(state), nil).Tenants()))
}

func (p *Policy) checkPartitions(state *statedir.Dir) error {
	var r record
	err := state.Load(recordName, &r)
	switch named := p.Config.PartitionConfigFile != ""; {
	case named && err == nil:
		return p.Partitions.Follows(r.History)
	case !named && err != nil:
		return fmt.Errorf("there is no partition file, and one may have been in force: %w; name one with -P, or remove %s", err, state.File(recordName))
	case named || r.File == "":
		return nil
	}
	return wouldOpen(r.File, "restore it and name it with -P")
}

func (p *Policy) checkOptions(state *statedir.Dir) error {
	c := p.Config
	var guards config.Guards
	if state.Load(guardsName, &guards) != nil {
		guards = nil
	}
	if err := c.Keeps(guards); err != nil || c.MKey != 0 || c.Stated("m_key") {
		return err
	}
	// OpenSM leaves no other sign of its key. The store reports a file that cannot be read.
	keys, _ := state.LoadMKeys()
	for _, key := range keys {
		if key != 0 {
			return fmt.Errorf("the state directory's guid2mkey shows that %w", c.Dropped("m_key"))
		}
	}
	return nil
}

// Record notes that the policy is about to be put in force, for Resume and Check to find later.
func (p *Policy) Record(state *statedir.Dir) error {
	err := cmp.Or(state.Save(guardsName, p.Config.Guards()), p.RecordPriority(state))
	if p.Config.PartitionConfigFile == "" {
		return err
	}
	path, unknown := filepath.Abs(p.Config.PartitionConfigFile)
	return cmp.Or(err, unknown, state.Save(recordName, record{cmp.Or(path, p.Config.PartitionConfigFile), p.Partitions.History}))
}
