package main

import (
	"bufio"
	"errors"

	"github.com/spf13/cobra"

	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/hw/umad"
	"github.com/weft-sm/weft/internal/operator/check"
	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/policy/mkeys"
	"github.com/weft-sm/weft/internal/state/etcd"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/text/exit"
)

func newCheckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Validate and explain the configuration files, without touching a fabric",
		Long: "Check reads the files that weft run would read with the same flags, and says what they mean.\n" +
			"It exits with status 2 if weft run would refuse them.",
		Example: "  weft check -F opensm.conf -P partitions.conf --topology fabric.topo",
		Args:    cobra.NoArgs,
	}
	flags := config.BindFlags(cmd.Flags())
	fabric := cmd.Flags().String("topology", "", "also find GUIDs that match nothing, and tables that will not fit, in a `TOPOLOGY` file or spec")
	var capacities check.Capacities
	cmd.Flags().IntVar(&capacities.Adapter, "adapter-pkeys", 128, "with --topology, the size of an adapter's P_Key table")
	cmd.Flags().IntVar(&capacities.SwitchPort, "switch-pkeys", 32, "with --topology, the size of a switch port's P_Key table")
	cmd.Flags().IntVar(&capacities.Port0, "port0-pkeys", 8, "with --topology, the size of the P_Key table of a switch's port 0")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if min(capacities.Adapter, capacities.SwitchPort, capacities.Port0) < 0 {
			return exit.BadInput(errors.New("the size of a P_Key table cannot be negative"))
		}
		p, state, err := loadAsAtStart(flags, inspectState)
		if err != nil {
			return exit.BadInput(err)
		}
		warnings := p.Warnings
		var f *topology.Fabric
		if *fabric != "" {
			if f, err = topology.Load(*fabric); err != nil {
				return exit.BadInput(err)
			}
			warnings = append(warnings, check.Fit(p, f, capacities)...)
		}
		if flags.Create != "" {
			return p.Config.WriteFile(flags.Create)
		}
		out := bufio.NewWriter(cmd.OutOrStdout())
		keys, _ := mkeys.Load(state) // only the daemon's user can read them
		keys.Use(p.Config.MKeys(), true)
		check.Report(out, p, f, warnings, keys)
		return out.Flush()
	}
	return cmd
}

func loadAsAtStart(flags *config.Flags, stateOf func(*config.Config) *statedir.Dir) (*policy.Policy, *statedir.Dir, error) {
	p, err := policy.Load(flags, nil)
	if err != nil {
		return nil, nil, err
	}
	if _, err := etcd.Options(p.Config.Etcd).TLS(); err != nil {
		return nil, nil, err
	}
	state := stateOf(p.Config)
	if p, err = p.Resume(state); err != nil {
		return nil, nil, err
	}
	return p, state, p.Check(state)
}

func inspectState(c *config.Config) *statedir.Dir {
	local, _ := umad.GUIDs() // files may be checked on any host
	return statedir.InspectFor(statedir.Path(c.StateDir), c.GUID, local)
}
