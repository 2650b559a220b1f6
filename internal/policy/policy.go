// Package policy loads all of the operator's files together, so that a reload takes all or none.
package policy

import (
	"fmt"
	"slices"

	"github.com/weft-sm/weft/internal/policy/apitls"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/policy/nodename"
	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/policy/prefixroute"
	"github.com/weft-sm/weft/internal/policy/qos"
	"github.com/weft-sm/weft/internal/policy/routefiles"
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
	// PrefixRoutes are in the order in which they are tried.
	PrefixRoutes []prefixroute.Route
	// Warnings say what will not happen as written. Each is safe to print, and the first are Config.Losses.
	Warnings []string

	// aboutOptions are the first of Warnings, and reloaded means that another policy came before in this process.
	aboutOptions []string
	reloaded     bool
	chosen       chosenPriority
}

// Default returns the policy of a daemon that has no files and no flags.
func Default() *Policy {
	p := &Policy{Config: config.Default()}
	if err := p.readFiles(partition.History{}); err != nil {
		panic(err)
	}
	return p
}

// Load reads every file. On a reload, previous is the policy in force; at start it is nil.
func Load(flags *config.Flags, previous *Policy) (*Policy, error) {
	var old *config.Config
	var history partition.History
	var chosen chosenPriority
	if previous != nil {
		old, history, chosen = previous.Config, previous.Partitions.History, previous.chosen
	}
	c, warnings, err := config.Load(flags, old)
	if err != nil {
		return nil, err
	}
	if old != nil && old.PartitionConfigFile != "" && c.PartitionConfigFile == "" {
		return nil, wouldOpen(old.PartitionConfigFile, "restore it")
	}
	if path := c.Missing("partition_config_file"); path != "" {
		return nil, fmt.Errorf("%s: %s does not exist, and without it every port could talk to every other; if that is meant, write %q in it",
			c.Where("partition_config_file"), plain.Text(path), partition.OpenRule)
	}
	if _, err := apitls.Load(c); err != nil {
		return nil, err
	}
	p := &Policy{Config: c, aboutOptions: warnings, reloaded: previous != nil}
	if err := p.readFiles(history); err != nil {
		return nil, err
	}
	if err := p.Partitions.Follows(history); err != nil {
		return nil, err
	}
	return p, p.keepPriority(chosen)
}

func (p *Policy) readFiles(history partition.History) (err error) {
	var aboutPartitions, aboutQoS, aboutRoutes, aboutPrefixes, aboutNames []string
	if p.Partitions, aboutPartitions, err = partition.Load(p.Config, history); err != nil {
		return err
	}
	if p.QoS, aboutQoS, err = qos.Load(p.Config, p.Partitions); err != nil {
		return err
	}
	if p.Routing, aboutRoutes, err = routefiles.Load(p.Config); err != nil {
		return err
	}
	if p.PrefixRoutes, aboutPrefixes, err = prefixroute.Load(p.Config.PrefixRoutesFile, p.Config.SubnetPrefix); err != nil {
		return err
	}
	p.NodeNames, aboutNames, err = nodename.Load(p.Config.NodeNameMapName)
	p.Warnings = slices.Concat(p.aboutOptions, aboutPartitions, aboutQoS, aboutRoutes, aboutPrefixes, aboutNames)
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
	if c.SMPriority != p.Config.SMPriority {
		next.choose(p)
	}
	return &next, nil
}

func wouldOpen(file, remedy string) error {
	return fmt.Errorf("%s was in force, and without a partition file every port could talk to every other; %s; "+
		"or confirm the change with a partition file that holds %q", plain.Text(file), remedy, partition.OpenRule)
}
