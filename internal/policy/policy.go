// Package policy loads all of the operator's files together, so that a reload takes all or none.
package policy

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/policy/nodename"
	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/policy/qos"
	"github.com/weft-sm/weft/internal/policy/routefiles"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/text/plain"
	"github.com/weft-sm/weft/routing"
)

// A Policy is what the operator asks of the fabric. It is never changed.
type Policy struct {
	Config     *config.Config
	Partitions *partition.Policy
	QoS        *qos.Policy
	Routing    routing.Options
	NodeNames  nodename.Map
	// Warnings say what will not happen as written. Each is safe to print.
	Warnings []string
}

// Default returns the policy of a daemon that has no files and no flags.
func Default() *Policy {
	p := &Policy{Config: config.Default()}
	if err := p.readFiles(nil); err != nil {
		panic(err)
	}
	return p
}

// Load reads every file. On a reload, previous is the policy in force; at start it is nil.
func Load(flags *config.Flags, previous *Policy) (*Policy, error) {
	if previous == nil {
		previous = new(Policy)
	}
	c, warnings, err := config.Load(flags, previous.Config)
	if err != nil {
		return nil, err
	}
	if old := previous.Config; old != nil && old.PartitionConfigFile != "" && c.PartitionConfigFile == "" {
		return nil, wouldOpen(old.PartitionConfigFile, "restore it")
	}
	p := &Policy{Config: c, Warnings: warnings}
	if err := p.readFiles(previous.Partitions); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Policy) readFiles(previous *partition.Policy) (err error) {
	var aboutPartitions, aboutQoS, aboutRoutes []string
	if p.Partitions, aboutPartitions, err = partition.Load(p.Config, previous); err != nil {
		return err
	}
	if p.QoS, aboutQoS, err = qos.Load(p.Config, p.Partitions); err != nil {
		return err
	}
	if p.Routing, aboutRoutes, err = routefiles.Load(p.Config); err != nil {
		return err
	}
	p.Warnings = slices.Concat(p.Warnings, aboutPartitions, aboutQoS, aboutRoutes)
	p.NodeNames, err = nodename.Load(p.Config.NodeNameMapName)
	return err
}

// With returns a copy in which one option has another value.
func (p *Policy) With(name, value string) (*Policy, error) {
	c, err := p.Config.With(name, value)
	if err != nil {
		return nil, err
	}
	next := *p
	next.Config, next.Routing.Workers = c, c.RoutingWorkers
	return &next, nil
}

const recordName = "partitions"

// A record says that a partition file was in force.
type record struct {
	File string `json:"file"`
}

// Check refuses a policy that would open a fabric which a partition file has kept divided.
func (p *Policy) Check(state *statedir.Dir) error {
	if p.Config.PartitionConfigFile != "" {
		return nil
	}
	var r record
	err := state.Load(recordName, &r)
	if errors.Is(err, statedir.ErrDamaged) {
		// The damaged record was set aside, and the next start must refuse too.
		err = errors.Join(err, state.Save(recordName, record{File: "a partition file"}))
	}
	if err != nil {
		return fmt.Errorf("there is no partition file, and one may have been in force: %w", err)
	}
	if r.File == "" {
		return nil
	}
	return wouldOpen(r.File, "restore it and name it with -P, or remove "+state.File(recordName))
}

func wouldOpen(file, remedy string) error {
	return fmt.Errorf("%s was in force, and without a partition file every port could talk to every other; %s; "+
		"or confirm the change with a partition file that holds %q", plain.Text(file), remedy, partition.OpenRule)
}

// Record notes that the policy is about to be put in force, for Check to find later.
func (p *Policy) Record(state *statedir.Dir) error {
	if p.Config.PartitionConfigFile == "" {
		return nil
	}
	path, err := filepath.Abs(p.Config.PartitionConfigFile)
	if err != nil {
		return err
	}
	return state.Save(recordName, record{path})
}
