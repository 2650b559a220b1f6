package ctl

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"

	"github.com/spf13/cobra"

	"github.com/weft-sm/weft/internal/operator/api"
)

func (c *client) perfmgr() *cobra.Command {
	cmd := parent("perfmgr", "Show the links that err, are congested or run below their rate", get(c, "perfmgr", printPerfmgr))
	counters := command("print_counters [NODE[:PORT]]", "Print the counters' totals", 0, 1, func(cmd *cobra.Command, args []string) error {
		return c.counters(cmd, named(args, "node"))
	})
	errors := command("print_errors [NODE[:PORT]]", "Print the error counters that are not zero", 0, 1, func(cmd *cobra.Command, args []string) error {
		return c.counters(cmd, named(append([]string{""}, args...), "errors", "node"))
	})
	cmd.Aliases, counters.Aliases, errors.Aliases = []string{"pm"}, []string{"pc"}, []string{"pe"}
	cmd.AddCommand(counters, errors,
		command("dump_counters [mach]", "Write the totals to event_db_dump_file in OpenSM's layout; mach separates them by tabs", 0, 1, c.dumpCounters),
		command("enable", "Start polling", 0, 0, c.setting("perfmgr", "TRUE")),
		command("disable", "Stop polling", 0, 0, c.setting("perfmgr", "FALSE")),
		command("sweep", "Poll now, and wait for the end", 0, 0, c.post("perfmgr/sweep")),
		command("sweep_time [SECONDS]", "Show or change the time between polls", 0, 1, c.setting("perfmgr_sweep_time_s")),
		command("clear_counters", "Zero weft's totals, and leave the devices' counters alone", 0, 0, c.post("perfmgr/clear_counters")),
	)
	return cmd
}

// dumpCounters prints, unless the configuration or the argument asks for a file.
func (c *client) dumpCounters(cmd *cobra.Command, args []string) error {
	if slices.Contains(args, "mach") {
		return c.post("perfmgr/dump_counters", "mach")(cmd, []string{"true"})
	}
	var cfg api.Config
	if err := c.call(cmd.Context(), http.MethodGet, "config", nil, &cfg); err != nil {
		return err
	}
	if file := cfg.Options["event_db_dump_file"]; len(args) == 0 && file != "" && file != "(null)" {
		return c.post("perfmgr/dump_counters")(cmd, nil)
	}
	return get(c, "counters", printCounters, "node")(cmd, args)
}

func printPerfmgr(w io.Writer, p api.Perfmgr) {
	if p.Enabled {
		fmt.Fprintf(w, "Polling every %v\n", span(p.Interval))
	} else {
		fmt.Fprintln(w, "Polling is off; 'perfmgr enable' starts it")
	}
	if p.Polls == 0 {
		fmt.Fprintln(w, notMeasured)
	} else {
		fmt.Fprintf(w, "Poll %d, %v ago, took %v: %d ports, %d unanswered\n", p.Polls, since(p.LastPoll), span(p.Seconds), p.Ports, p.Unanswered)
	}
	fmt.Fprintf(w, "Links that err, are congested or run below their rate: %d\n", len(p.Faults))
	printFaults(w, p.Faults)
}

const notMeasured = "Errors and traffic are not measured: no poll has run."

// counters tells an empty answer from one that was not measured.
func (c *client) counters(cmd *cobra.Command, query url.Values) error {
	var polling api.Perfmgr
	if err := c.call(cmd.Context(), http.MethodGet, "perfmgr", nil, &polling); err != nil {
		return err
	}
	return ask(c, cmd, "counters", query, func(w io.Writer, ports []api.Counters) {
		printCounters(w, ports)
		if polling.Polls == 0 {
			fmt.Fprintln(w, notMeasured)
		}
	})
}

func printCounters(w io.Writer, ports []api.Counters) {
	for _, p := range ports {
		fmt.Fprintf(w, "%v: %.3f Gb/s out, %.3f Gb/s in\n", p.Port, 8e-9*p.XmitRate, 8e-9*p.RcvRate)
		for _, name := range slices.Sorted(maps.Keys(p.Counters)) {
			fmt.Fprintf(w, "   %-29s %d\n", name, p.Counters[name])
		}
		if p.Saturated {
			fmt.Fprintln(w, "   (a counter was found at its limit, so its total is too low)")
		}
	}
}
