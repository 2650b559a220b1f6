package ctl

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/operator/inspect"
	"github.com/weft-sm/weft/internal/text/exit"
)

func (c *client) fabricCommands() []*cobra.Command {
	return append(c.openSMCommands(), c.topology(), c.vports(),
		command("trace FROM TO", "Show the hops, SL and rate between two nodes, or why there is no path", 2, 2, c.trace),
		command("dump [DIR]", "Write OpenSM's dump files, which ibdmchk reads, into DIR or here", 0, 1, c.dump),
		command("groups [verbose]", "List the multicast groups, and with verbose their members", 0, 1, c.groups),
		command("partitions [NAME|PKEY]", "Count each partition's members, or list those of one", 0, 1, get(c, "partitions", printPartitions, "partition")),
	)
}

func printText(w io.Writer, t api.Text) { fmt.Fprint(w, t.Text) }

func (c *client) trace(cmd *cobra.Command, args []string) error {
	t, err := request(c, cmd, http.MethodGet, "trace", named(args, "from", "to"), printTrace)
	if err != nil || t.Problem == "" {
		return err
	}
	return errors.New("no path: " + t.Problem)
}

func printTrace(w io.Writer, t api.Trace) {
	fmt.Fprintf(w, "From %v, LID %d\nTo   %v, LID %d\n", t.From, t.SLID, t.To, t.DLID)
	rows(w, "", t.Hops, func(w io.Writer, hop api.Hop) {
		fmt.Fprintf(w, "  %s port %d\t->\t%s port %d\t%s\n", hop.Out.Name, hop.Out.Port, hop.In.Name, hop.In.Port, strings.TrimSpace(hop.Rate+"  "+hop.Problem))
	})
	if t.Path != nil {
		fmt.Fprintf(w, "SL %d, %v Gb/s, MTU %d, P_Key %s\n", t.SL, t.Gbps, t.MTU, t.PKey)
	}
}

func (c *client) dump(cmd *cobra.Command, args []string) error {
	dir, err := filepath.Abs(filepath.Join(args...))
	if err != nil {
		return err
	}
	return c.post("dump", "directory")(cmd, []string{dir})
}

func (c *client) groups(cmd *cobra.Command, args []string) error {
	verbose := slices.Contains(args, "verbose")
	if len(args) > 0 && !verbose {
		return usage(cmd)
	}
	return ask(c, cmd, "groups", nil, func(w io.Writer, groups []api.Group) {
		const row = "%-39v  %-6v  %-6v  %-2v  %-4v  %-4v  %v\n"
		fmt.Fprintf(w, row, "MGID", "MLID", "P_KEY", "SL", "MTU", "GB/S", "MEMBERS")
		for _, g := range groups {
			fmt.Fprintf(w, row, g.MGID, fmt.Sprintf("%#x", g.MLID), g.PKey, g.SL, g.MTU, g.Gbps, len(g.Members))
			for i := 0; verbose && i < len(g.Members); i++ {
				fmt.Fprintf(w, "  %v: %s\n", g.Members[i].EndPort, strings.Join(g.Members[i].Join, ", "))
			}
		}
	})
}

func printPartitions(w io.Writer, partitions []api.Partition) {
	rows(w, "NAME\tP_KEY\tFULL\tLIMITED\tPENDING", partitions, func(w io.Writer, p api.Partition) {
		fmt.Fprintf(w, "%s\t%s\t%d\t%d\t%d\n", p.Name, p.PKey, p.Full, p.Limited, p.Pending)
	})
	for _, p := range partitions {
		for _, m := range p.Members {
			fmt.Fprintf(w, "  %v: %s\n", m.EndPort, m.Membership)
		}
	}
}

func (c *client) topology() *cobra.Command {
	var format, saved string
	cmd := command("topology", "Print the topology, or compare it with a saved one to find miscabling", 0, 0, func(cmd *cobra.Command, _ []string) error {
		if saved != "" {
			return c.compare(cmd, saved)
		}
		return ask(c, cmd, "topology", url.Values{"format": {format}}, printText)
	})
	cmd.Flags().StringVar(&format, "format", "ibnetdiscover", "one of `ibnetdiscover|slurm|slurm-block`; the last two are the topology.conf of Slurm's tree or block plugin")
	cmd.Flags().StringVar(&saved, "compare", "", "list the differences from a topology `FILE`, and exit 1 if there are any")
	return cmd
}

func (c *client) compare(cmd *cobra.Command, file string) error {
	saved, err := topology.Load(file)
	if err != nil {
		return exit.BadInput(err)
	}
	var answer api.Text
	if err := c.call(cmd.Context(), http.MethodGet, "topology", nil, &answer); err != nil {
		return err
	}
	live, err := topology.Parse("the live topology", strings.NewReader(answer.Text))
	if err != nil {
		return err
	}
	differences := inspect.Compare(saved, live)
	err = show(c, cmd.OutOrStdout(), differences, func(w io.Writer, differences []api.Difference) {
		for _, d := range differences {
			fmt.Fprintf(w, "%-13s  %s\n", d.Kind, d.Message)
		}
		if len(differences) == 0 {
			fmt.Fprintln(w, "The fabric is cabled as the file says.")
		}
	})
	if err == nil && len(differences) > 0 {
		c.answered, err = true, fmt.Errorf("differences from %s: %d", file, len(differences))
	}
	return err
}
