package ctl

import (
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weft-sm/weft/internal/operator/api"
)

// namesShown bounds each list of a forecast. --json has them whole.
const namesShown = 4

// action describes a command that takes --dry-run, and arguments with some names.
func (c *client) action(use, short string, names ...string) *cobra.Command {
	cmd := command(use, short, len(names), len(names), func(cmd *cobra.Command, args []string) error {
		_, err := request(c, cmd, http.MethodPost, cmd.Name(), withFlags(cmd, named(args, names...)), func(w io.Writer, a api.Action) {
			printOutcome(w, a.Outcome)
			if a.Forecast != nil {
				printForecast(w, a.Forecast)
			}
		})
		return err
	})
	cmd.Flags().Bool("dry-run", false, "say what would change, and change nothing")
	return cmd
}

// some names the first few.
func some[T any](all []T, name func(T) string) string {
	var names []string
	for _, one := range all[:min(len(all), namesShown)] {
		names = append(names, name(one))
	}
	if len(all) > namesShown {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(all)-namesShown)
	}
	return strings.Join(names, ", ")
}

func printForecast(w io.Writer, f *api.Forecast) {
	table(w, "", func(w io.Writer) {
		for _, o := range f.Options {
			fmt.Fprintf(w, "Option:\t%s, from %s to %s\n", o.Name, o.From, o.To)
		}
		if f.Before == nil {
			fmt.Fprintln(w, "Fabric:\tunknown, since this manager is not master")
			return
		}
		printRouteForecast(w, f)
		for _, k := range f.Keys {
			var changes []string
			if len(k.Lose) > 0 {
				changes = append(changes, "lose "+strings.Join(k.Lose, " "))
			}
			if len(k.Gain) > 0 {
				changes = append(changes, "gain "+strings.Join(k.Gain, " "))
			}
			fmt.Fprintf(w, "Keys:\t%s at %d port(s): %s\n", strings.Join(changes, " and "), len(k.Ports),
				some(k.Ports, func(p api.EndPort) string { return short(p.Port) + p.VPort.Suffix() }))
		}
		if f.MKeys > 0 {
			fmt.Fprintf(w, "Keys:\t%d ports get another M_Key\n", f.MKeys)
		} else if len(f.Keys) == 0 {
			fmt.Fprintln(w, "Keys:\tnone change")
		}
		for i, hosts := range [][]api.Port{f.CutOff, f.Readdressed, f.Rerouted} {
			if len(hosts) > 0 {
				fmt.Fprintf(w, "Hosts:\t%d %s: %s\n", len(hosts), [...]string{"cut off", "with other LIDs", "reached by other routes"}[i], some(hosts, short))
			}
		}
		for _, j := range f.Jobs {
			fmt.Fprintf(w, "Job %s:\t%d routes move and %d adapters change; share of a ring from %.2f to %.2f, of all-to-all from %.2f to %.2f\n",
				j.Name, j.Moved, j.Adapters, j.Before.Ring.Share, j.After.Ring.Share, j.Before.AllToAll.Share, j.After.AllToAll.Share)
		}
		for i, b := range []*api.Balance{f.Before, f.After} {
			fmt.Fprintf(w, "Balance %s:\t%d routes on the busiest link, bisection %.3f, %.2f hops (%s)\n", [...]string{"now", "after"}[i], b.MaxLinkLoad, b.Bisection, b.MeanHops, b.Engine)
		}
	})
	for _, warning := range f.Warnings {
		fmt.Fprintln(w, "warning:", warning)
	}
}

func printRouteForecast(w io.Writer, f *api.Forecast) {
	if f.Entries == 0 {
		fmt.Fprintln(w, "Entries:\tnone change")
	} else {
		fmt.Fprintf(w, "Entries:\t%d change, in %d blocks of %d switches: %s\n", f.Entries, f.Blocks, len(f.Switches),
			some(f.Switches, func(s api.SwitchEntries) string { return fmt.Sprintf("%s (%d)", s.Name, s.Entries) }))
		fmt.Fprintf(w, "Routes:\t%d of %d between hosts move\n", f.Moved, f.Routes)
	}
	if f.Stopped > 0 {
		fmt.Fprintf(w, "Routes:\t%d are stopped for a moment\n", f.Stopped)
	}
	if f.Broken > 0 {
		fmt.Fprintf(w, "Routes:\t%d would not arrive\n", f.Broken)
	}
	if f.ChangesSLs {
		fmt.Fprintln(w, "Routes:\tsome get another SL, which their users must ask for")
	}
	if f.RebalanceEntries > 0 {
		fmt.Fprintf(w, "Rebalance:\t%d entries change later\n", f.RebalanceEntries)
	}
}
