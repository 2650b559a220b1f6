package ctl

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/operator/audit"
)

// faultsShown is how many faults of one kind status prints, unless it is asked for all.
const faultsShown = 10

func (c *client) healthCommands() []*cobra.Command {
	return []*cobra.Command{
		c.status(), c.events(), c.perfmgr(),
		command("preview", "On a standby, say what it would write if it became master", 0, 0, c.previewTakeover),
		command("sweeps", "List the recent sweeps and their phases", 0, 0, get(c, "sweeps", printSweeps)),
		command("mailboxes", "Show the actors' load, the bottleneck and the setting that would help", 0, 0, get(c, "mailboxes", printMailboxes)),
		command("dump_conf", "Print the configuration in force, with keys hidden", 0, 0,
			get(c, "config", func(w io.Writer, cfg api.Config) { printText(w, cfg.Text) })),
	}
}

func (c *client) previewTakeover(cmd *cobra.Command, _ []string) error {
	preview, err := request(c, cmd, http.MethodGet, "preview", nil, func(w io.Writer, p api.TakeoverPreview) { _ = audit.WritePreview(w, p) })
	return cmp.Or(err, audit.Verdict(preview.Findings))
}

func (c *client) status() *cobra.Command {
	var all bool
	cmd := command("status", "Show the manager's state and the standing faults", 0, 0, func(cmd *cobra.Command, _ []string) error {
		query := url.Values{}
		if !all && !c.json {
			query.Set("limit", strconv.Itoa(faultsShown))
		}
		return ask(c, cmd, "status", query, printStatus)
	})
	cmd.Flags().BoolVar(&all, "all", false, "list every fault, not only the first of each kind")
	return cmd
}

// span writes a duration with three significant digits.
func span(seconds float64) time.Duration {
	d, unit := time.Duration(seconds*float64(time.Second)), time.Nanosecond
	for d/unit >= 1000 && unit < time.Second {
		unit *= 10
	}
	return d.Round(unit)
}

func since(t time.Time) time.Duration { return time.Since(t).Round(time.Second) }

func printStatus(w io.Writer, s api.Status) {
	table(w, "", func(w io.Writer) {
		fmt.Fprintf(w, "State:\t%s, priority %d, started %v ago\n", s.State, s.Priority, since(s.Started))
		fmt.Fprintf(w, "Port:\t%s (%s)\n", s.Device, s.PortGUID)
		switch {
		case s.Up:
			fmt.Fprintln(w, "Subnet:\tup")
		case s.State != "master" && s.Master != 0:
			fmt.Fprintf(w, "Subnet:\tmanaged by %s\n", strings.TrimSpace(s.Master.String()+" "+s.MasterName))
		default:
			fmt.Fprintln(w, "Subnet:\tNOT UP")
		}
		if s.State != "master" && !s.Seen.IsZero() {
			fmt.Fprintf(w, "Seen:\t%v ago; what follows may have changed since\n", since(s.Seen))
		}
		f := s.Fabric
		fmt.Fprintf(w, "Fabric:\t%d switches, %d adapters, %d routers, %d cables, %d LIDs\n", f.Switches, f.Adapters, f.Routers, f.Cables, f.LIDs)
		if f.MissingSwitches+f.MissingHosts > 0 {
			fmt.Fprintf(w, "Missing:\t%d switches, %d hosts\n", f.MissingSwitches, f.MissingHosts)
		}
		fmt.Fprintf(w, "Ports:\t%d Active, %d Armed, %d Init, %d Down\n", f.Ports["Active"], f.Ports["Armed"], f.Ports["Init"], f.Ports["Down"])
		if f.VPorts != nil {
			fmt.Fprintf(w, "Virtual ports:\t%d Active, %d Armed, %d Init\n", f.VPorts["Active"], f.VPorts["Armed"], f.VPorts["Init"])
		}
		fmt.Fprintf(w, "Routing:\t%s\n", cmp.Or(s.Engine, "none yet"))
		fmt.Fprintf(w, "Isolation:\t%s\n", cmp.Or(s.Isolation.Message, "unknown"))
		if last := s.LastSweep; last != nil {
			fmt.Fprintf(w, "Last sweep:\t%s, %v ago, took %v (%s)\n", last.Kind, since(last.Start), span(last.Seconds), last.Cause)
		}
		if s.Phase != "" {
			fmt.Fprintf(w, "Sweeping:\tin phase %s\n", s.Phase)
		} else if !s.Sweeping {
			fmt.Fprintln(w, "Sweeping:\tOFF; failures are not repaired until 'sweep on'")
		}
		for _, hold := range s.Held {
			fmt.Fprintf(w, "Held:\t%v, because it %s", hold.Port, hold.Reason)
			if !hold.Until.IsZero() {
				fmt.Fprintf(w, ", until %s", stamp(hold.Until))
			}
			fmt.Fprintln(w)
		}
		for _, d := range s.Disabled {
			fmt.Fprintf(w, "Disabled:\t%v, by %s at %s%s\n", d.Port, d.By, stamp(d.Since), strings.TrimSuffix(": "+d.Reason, ": "))
		}
		for _, place := range s.Drained {
			fmt.Fprintf(w, "Drained:\t%v\n", place)
		}
		total := 0
		for _, count := range s.FaultCounts {
			total += count
		}
		fmt.Fprintf(w, "Faults:\t%d\n", total)
	})
	printFaults(w, s.Faults)
	for _, fault := range s.Faults {
		s.FaultCounts[fault.Kind]--
	}
	for _, kind := range slices.Sorted(maps.Keys(s.FaultCounts)) {
		if more := s.FaultCounts[kind]; more > 0 {
			fmt.Fprintf(w, "  and %d more of kind %s; --all lists them\n", more, kind)
		}
	}
}

func printFaults(w io.Writer, faults []api.Fault) {
	rows(w, "", faults, func(w io.Writer, f api.Fault) {
		fmt.Fprintf(w, "  %s\t%s\t", f.Severity, f.Kind)
		if !f.Since.IsZero() {
			fmt.Fprintf(w, "%v\t", since(f.Since))
		}
		fmt.Fprintln(w, f.Message)
	})
}

func (c *client) events() *cobra.Command {
	var follow bool
	var last uint
	cmd := command("events", "Show recent history", 0, 0, func(cmd *cobra.Command, _ []string) error {
		query := url.Values{"last": {fmt.Sprint(last)}}
		switch {
		case !follow:
			return ask(c, cmd, "events", query, printEvents)
		case c.daemon != nil:
			return errors.New("the console cannot follow events; use weft ctl")
		}
		return c.follow(cmd, int(last))
	})
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "keep printing new events; with --json, one object a line")
	cmd.Flags().UintVarP(&last, "last", "n", 50, "start with the last `N` events")
	return cmd
}

func (c *client) follow(cmd *cobra.Command, last int) error {
	out, after := cmd.OutOrStdout(), uint64(0)
	for query := (url.Values{}); ; query = (url.Values{"wait": {""}, "after": {fmt.Sprint(after)}}) {
		var events []api.Event
		if err := c.call(cmd.Context(), http.MethodGet, "events", query, &events); err != nil {
			return err
		}
		if len(events) > 0 {
			after = events[len(events)-1].Sequence
		}
		if !query.Has("wait") {
			events = events[max(len(events)-last, 0):]
		}
		if !c.json {
			printEvents(out, events)
			continue
		}
		for _, e := range events {
			if err := json.NewEncoder(out).Encode(e); err != nil {
				return err
			}
		}
	}
}

func printEvents(w io.Writer, events []api.Event) {
	for _, e := range events {
		fmt.Fprintf(w, "%s  %-13s  %s\n", e.Time.Local().Format(time.DateTime+".000"), e.Kind, e.Message)
	}
}

func printSweeps(w io.Writer, sweeps []api.Sweep) {
	rows(w, "SWEEP\tSTART\tKIND\tTOOK\tSMPS\tBLOCKS\tCAUSE; PHASES", sweeps, func(w io.Writer, s api.Sweep) {
		var phases []string
		for _, p := range s.Phases {
			phases = append(phases, fmt.Sprintf("%s %v", p.Name, span(p.Seconds)))
		}
		fmt.Fprintf(w, "%d\t%s\t%s\t%v\t%d\t%d\t%s; %s\n", s.Number, s.Start.Local().Format(time.TimeOnly), s.Kind,
			span(s.Seconds), s.SMPs, s.BlocksChanged, s.Cause, strings.Join(phases, ", "))
	})
}

func printMailboxes(w io.Writer, m api.Mailboxes) {
	rows(w, "ACTOR\tCOUNT\tDEPTH\tMESSAGES\tMEAN WAIT\tP99 WAIT\tHANDLING\tRESTARTS", m.Actors, func(w io.Writer, a api.Mailbox) {
		fmt.Fprintf(w, "%s\t%d\t%d\t%d\t%v\t%v\t%v\t%d\n", a.Actor, a.Count, a.Depth, a.Messages, span(a.WaitMean), span(a.WaitP99), span(a.Handling), a.Restarts)
	})
	rows(w, "\nBUSIEST SWITCH\tDEPTH\tMESSAGES\tWAITED\tHANDLING", m.BusiestSwitches, func(w io.Writer, s api.Switch) {
		fmt.Fprintf(w, "%v\t%d\t%d\t%v\t%v\n", s.Node, s.Depth, s.Messages, span(s.Wait), span(s.Handling))
	})
	if s := m.Sweep; s != nil {
		fmt.Fprintf(w, "\nLast full sweep: %v, %d SMPs, %d retries, round trip %v; the window is now %d\n", span(s.Seconds), s.SMPs, s.Retries, span(m.RoundTrip), m.Window)
		var shares []string
		for _, limit := range slices.Sorted(maps.Keys(m.Limits)) {
			shares = append(shares, fmt.Sprintf("%s %.0f%%", limit, 100*m.Limits[limit]))
		}
		fmt.Fprintf(w, "Limited by: %s\n", strings.Join(shares, ", "))
	}
	for _, f := range m.Findings {
		fmt.Fprintf(w, "Bottleneck: %s. %s\n", f.Bottleneck, f.Explanation)
		if f.Setting != "" {
			fmt.Fprintf(w, "Try: weft ctl set %s %s\n", f.Setting, f.Value)
		}
	}
}
