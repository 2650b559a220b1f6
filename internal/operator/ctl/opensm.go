package ctl

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weft-sm/weft/internal/operator/api"
)

// openSMCommands are the queries of OpenSM's console. They print in its shapes, which scripts read.
func (c *client) openSMCommands() []*cobra.Command {
	query := command("querylid NODE", "Describe a node and the health of its ports", 1, 1, get(c, "node", printNode, "node"))
	query.Aliases = []string{"node"}
	return []*cobra.Command{
		query,
		command("portstatus [ca|switch|router]", "Count ports by state and rate, and list the degraded", 0, 1,
			get(c, "portstatus", printPortStatus, "type")),
		command("dump_portguid [file FILE] REGEXP...", "List the port GUIDs of the nodes whose names match", 1, -1, c.dumpPortGUIDs),
		command("switchbalance [verbose] [SWITCH]", "Show the switches whose ports carry unequal numbers of LIDs", 0, 2, c.switchBalance),
		command("lidbalance [SWITCH]", "Show the switches that spread a port's LMC LIDs unevenly", 0, 1, get(c, "lidbalance", printLIDBalance, "switch")),
	}
}

var typeNames = map[string]string{"ca": "Channel Adapter", "switch": "Switch", "router": "Router", "all": "ALL"}

func printNode(w io.Writer, n api.NodeDetail) {
	fmt.Fprintf(w, "Query results for LID %d\n", n.LID)
	line := func(label string, value any) { fmt.Fprintf(w, "   %-20s: %v\n", label, value) }
	line("GUID", n.PortGUID)
	line("Node Desc", n.Name)
	if n.VPort.Index != 0 {
		line("Virtual Port", n.VPort.Index)
	}
	line("Node Type", typeNames[n.Type])
	line("Num Ports", len(n.Ports))
	for _, p := range n.Ports {
		health := "OK"
		if p.Problem != "" {
			health = "ERROR, " + p.Problem
		}
		health += "; " + p.State
		if p.Peer != nil {
			health += fmt.Sprintf(", %s to %v", p.Rate, p.Peer)
		}
		line(fmt.Sprintf("Port %d health", p.Port), health)
	}
}

func printPortStatus(w io.Writer, s api.PortStatus) {
	fmt.Fprintf(w, "%q port status:\n   %d port(s) scanned on %d nodes\n", typeNames[s.Type], s.Ports, s.Nodes)
	for _, state := range slices.Sorted(maps.Keys(s.States)) {
		fmt.Fprintf(w, "   %d %s\n", s.States[state], strings.ToLower(state))
	}
	for _, rate := range slices.Sorted(maps.Keys(s.Rates)) {
		fmt.Fprintf(w, "   %d at %s\n", s.Rates[rate], rate)
	}
	if len(s.Disabled)+len(s.Degraded)+len(s.Slow) > 0 {
		fmt.Fprintln(w, "\nPossible issues:")
	}
	if len(s.Disabled) > 0 {
		fmt.Fprintf(w, "   %d disabled\n", len(s.Disabled))
	}
	for _, p := range s.Disabled {
		fmt.Fprintf(w, "      %v\n", p)
	}
	printLinks(w, s.Degraded, "with reduced speed or width")
	printLinks(w, s.Slow, "slower than most on the same switch")
}

func printLinks(w io.Writer, links []api.Degraded, what string) {
	if len(links) > 0 {
		fmt.Fprintf(w, "   %d link(s) %s\n", len(links), what)
	}
	for _, l := range links {
		fmt.Fprintf(w, "      %v to %v: %s, not %s\n", l.Port, l.Peer, l.Rate, l.Expected)
	}
}

func (c *client) dumpPortGUIDs(cmd *cobra.Command, args []string) error {
	file := ""
	if i := slices.Index(args, "file"); i >= 0 && i+1 < len(args) {
		file, args = args[i+1], slices.Concat(args[:i], args[i+2:])
	}
	var guids []api.GUID
	if err := c.call(cmd.Context(), http.MethodGet, "portguids", named(args, "match"), &guids); err != nil {
		return err
	}
	text := func(w io.Writer, guids []api.GUID) {
		for _, guid := range guids {
			fmt.Fprintf(w, "%#x\n", uint64(guid))
		}
	}
	if file == "" {
		return show(c, cmd.OutOrStdout(), guids, text)
	}
	var content bytes.Buffer
	return cmp.Or(show(c, &content, guids, text), os.WriteFile(file, content.Bytes(), 0o666))
}

func (c *client) switchBalance(cmd *cobra.Command, args []string) error {
	query := url.Values{}
	for _, arg := range args {
		switch {
		case arg == "verbose":
			query.Set("verbose", "")
		case query.Has("switch"):
			return usage(cmd)
		default:
			query.Set("switch", arg)
		}
	}
	return ask(c, cmd, "switchbalance", query, func(w io.Writer, switches []api.SwitchBalance) {
		for _, s := range switches {
			if s.Unbalanced {
				fmt.Fprint(w, "Unbalanced ")
			}
			fmt.Fprintf(w, "Switch: %s (%s)\n", s.GUID, s.Name)
			for _, p := range s.Ports {
				fmt.Fprintf(w, "Port %d: %d\n", p.Port, p.LIDs)
			}
		}
	})
}

func printLIDBalance(w io.Writer, found []api.LIDImbalance) {
	for _, f := range found {
		to := f.Destination
		route := fmt.Sprintf("Switch %s (%s): %s %s (%s): ", f.Switch.GUID, f.Switch.Name, map[string]string{"ca": "CA", "router": "Router"}[to.Type], to.GUID, to.Name)
		if f.Neighbours != nil {
			fmt.Fprint(w, "Unbalanced Remote Forwarding: ", route)
			for _, n := range f.Neighbours {
				fmt.Fprintf(w, "Dest %s(%s) - %d ", n.GUID, n.Name, n.LIDs)
			}
			fmt.Fprintln(w)
		}
		if f.Ports != nil {
			fmt.Fprint(w, "Unbalanced Port Forwarding: ", route)
			for _, p := range f.Ports {
				fmt.Fprintf(w, "Port %d - %d: ", p.Port, p.LIDs)
			}
			fmt.Fprintln(w)
		}
	}
}
