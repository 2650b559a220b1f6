package ctl

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/text/exit"
)

// samplesShown is how many lines of traffic a history prints.
const samplesShown = 24

func (c *client) linkCommands() []*cobra.Command {
	return []*cobra.Command{
		c.host(),
		c.history(),
		command("cables", "List the cables to replace, the worst first, with the evidence", 0, 0, get(c, "cables", printCables)),
		command("missing", "List the switches, hosts and cables that are expected but gone", 0, 0, get(c, "missing", printMissing)),
		command("traffic [NODE[:PORT]]", "List the busiest links, by the last poll", 0, 1, get(c, "traffic", printTraffic, "node")),
		c.disable(),
		command("enable NODE:PORT", "Turn a disabled port on", 1, 1, c.post("enable", "place")),
	}
}

func (c *client) history() *cobra.Command {
	var since, until string
	var last uint
	cmd := command("history NODE[:PORT]", "Show what has happened to a link, or to all of a node's", 1, 1, func(cmd *cobra.Command, args []string) error {
		query := named([]string{args[0], fmt.Sprint(last)}, "node", "limit")
		if !c.json {
			query.Set("samples", fmt.Sprint(samplesShown))
		}
		for _, flag := range [][2]string{{"since", since}, {"until", until}} {
			if flag[1] == "" {
				continue
			}
			t, err := api.ParseTime(flag[1], time.Now()) // here, since the daemon may be in another zone
			if err != nil {
				return exit.BadInput(fmt.Errorf("--%s: %w", flag[0], err))
			}
			query.Set(flag[0], t.Format(time.RFC3339Nano))
		}
		return ask(c, cmd, "history", query, printHistory)
	})
	cmd.Flags().StringVar(&since, "since", "", "begin at a `TIME`, such as 90m, 2d, 22:30 or \"2026-01-31 22:30\"")
	cmd.Flags().StringVar(&until, "until", "", "end at a `TIME`")
	cmd.Flags().UintVarP(&last, "last", "n", 200, "show the last `N` entries")
	return cmd
}

func (c *client) disable() *cobra.Command {
	cmd := c.action("disable NODE:PORT", "Drain a port and turn it off, until it is enabled", "place")
	cmd.Flags().String("reason", "", "say why, in a `TEXT` that status and history show")
	return cmd
}

func stamp(t time.Time) string { return t.Local().Format(time.DateTime) }

// short names a port as commands take it.
func short(p api.Port) string {
	if p.Port == 0 {
		return p.Name
	}
	return fmt.Sprintf("%s:%d", p.Name, p.Port)
}

func printHistory(w io.Writer, h api.History) {
	for _, l := range h.Links {
		fmt.Fprintf(w, "%v: %s", l.Port, l.State)
		if l.Rate != "" {
			fmt.Fprintf(w, " at %s, to %v", l.Rate, l.Peer)
		} else if l.Peer != nil {
			fmt.Fprintf(w, ", last cabled to %v", l.Peer)
		}
		fmt.Fprintln(w, strings.TrimSuffix("; "+l.Problem, "; "))
	}
	if h.Truncated {
		fmt.Fprintln(w, "\nThere is more; --last or --until shows it.")
	}
	if len(h.Entries) == 0 {
		fmt.Fprintln(w, "\nNothing is on record for that time.")
	} else {
		printEntries(w, h.Entries)
	}
	if len(h.Traffic) == 0 && len(h.Links) == 1 {
		fmt.Fprintln(w, "\nTraffic was not measured; that needs perfmgr.")
	} else if len(h.Traffic) > 0 {
		rows(w, "\nUNTIL\tOVER\tOUT Gb/s\tIN Gb/s\tXMIT WAIT/S\tFEC CORRECTED/S", h.Traffic, func(w io.Writer, s api.Sample) {
			fmt.Fprintf(w, "%s\t%v\t%.2f\t%.2f\t%.0f\t%.0f\n", stamp(s.Time), span(s.Seconds), 8e-9*s.Xmit, 8e-9*s.Rcv, s.Wait, s.Corrected)
		})
	}
}

func printEntries(w io.Writer, entries []api.HistoryEntry) {
	rows(w, "\nTIME\tSEEN AT\tKIND\tWHAT", entries, func(w io.Writer, e api.HistoryEntry) {
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", stamp(e.Time), short(e.Port), e.Kind, e.Message)
	})
}

func printCables(w io.Writer, cables []api.BadCable) {
	if len(cables) == 0 {
		fmt.Fprintln(w, "Nothing is known against any cable.")
	}
	for i, c := range cables {
		fmt.Fprintf(w, "%d. %v to %v: %s, score %v\n", i+1, c.Ends[0], c.Ends[1], strings.ReplaceAll(c.State, "_", " "), c.Score)
		for _, e := range c.Evidence {
			var counts []string
			for _, name := range slices.Sorted(maps.Keys(e.Counts)) {
				counts = append(counts, fmt.Sprintf("%d %s", e.Counts[name], name))
			}
			when := "since " + stamp(e.Since)
			if !e.Standing {
				when = "last at " + stamp(e.Last)
			}
			fmt.Fprintf(w, "   %s, %s: %s %s%s\n", e.Kind, when, short(e.Port), e.Message, strings.TrimSuffix("; in all "+strings.Join(counts, ", "), "; in all "))
		}
		if c.Spared != "" {
			fmt.Fprintf(w, "   It is not held out, since %s.\n", c.Spared)
		}
	}
}

func printMissing(w io.Writer, m api.Missing) {
	if len(m.Switches)+len(m.Hosts)+len(m.Cables) == 0 {
		fmt.Fprintln(w, "Nothing is missing.")
		return
	}
	table(w, "WHAT\tNAME\tSINCE\tLAST AT", func(w io.Writer) {
		for _, sw := range m.Switches {
			fmt.Fprintf(w, "switch\t%v\t%s\t%v, and %d more cables to switches; %d hosts\n", sw.Node, stamp(sw.Since), sw.Cables[0].Peer, len(sw.Cables)-1, sw.Hosts)
		}
		for i, c := range slices.Concat(m.Cables, m.Hosts) {
			note := cmp.Or(map[bool]string{true: ", which is gone"}[c.PeerMissing], map[bool]string{true: "; disabled"}[c.Disabled])
			fmt.Fprintf(w, "%s\t%v\t%s\t%v%s\n", map[bool]string{true: "cable", false: "host"}[i < len(m.Cables)], c.Port, stamp(c.Since), c.Peer, note)
		}
	})
}

func printTraffic(w io.Writer, t api.Traffic) {
	if !t.Measured {
		fmt.Fprintln(w, "Not measured: only a master with perfmgr polls the counters.")
		return
	}
	rows(w, "FROM\tTO\tRATE\tGb/s\tLOAD\tXMIT WAIT/S", t.Links, func(w io.Writer, l api.LinkTraffic) {
		fmt.Fprintf(w, "%s\t%s\t%s\t%.2f\t%.0f%%\t%.0f\n", short(l.Port), short(l.Peer), l.Rate, 8e-9*l.Xmit, 100*l.Load, l.Wait)
	})
}
