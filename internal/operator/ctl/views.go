package ctl

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weft-sm/weft/internal/operator/api"
)

func (c *client) host() *cobra.Command {
	var ports uint16
	cmd := command("host SERVER", "Show a server's adapters, and exit 1 if one is unfit", 1, 1, func(cmd *cobra.Command, args []string) error {
		h, err := request(c, cmd, http.MethodGet, "host", named([]string{args[0], fmt.Sprint(ports)}, "name", "ports"), printHost)
		if err != nil || h.Fit {
			return err
		}
		return fmt.Errorf("%s is unfit: %s", h.Name, strings.Join(h.Unfit, "; "))
	})
	cmd.Long = cmd.Short + ".\n\nA SERVER is a host's name, or the GUID or LID of any of its adapters. An adapter is unfit if its link is gone,\n" +
		"not Active or degraded, if it errs or flaps, or if its port lacks its settings or keys. Congestion and guests do not count."
	cmd.Flags().Uint16Var(&ports, "ports", 0, "also fail if fewer than `N` of its ports are known, as when one has never been up")
	return cmd
}

func printHost(w io.Writer, h api.Host) {
	rows(w, "ADAPTER\tSTATE\tRATE\tLID\tLEAF\tTENANTS\tFIT", h.Ports, func(w io.Writer, p api.HostLink) {
		lid, leaf := "-", "-"
		if p.LID != 0 {
			lid = fmt.Sprint(p.LID)
		}
		if p.Peer != nil {
			leaf = short(*p.Peer)
		}
		verdict := strings.TrimSuffix(map[bool]string{true: "yes", false: "NO"}[p.Fit]+": "+p.Problem, ": ")
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", short(p.Port), p.State, cmp.Or(p.Rate, "-"), lid, leaf, cmp.Or(strings.Join(p.Tenants, ","), "-"), verdict)
	})
	for _, p := range h.Ports {
		if p.Virtual != nil {
			fmt.Fprintln(w)
			printVirtual(w, p.Port, *p.Virtual)
		}
	}
	fmt.Fprintf(w, "\nJobs: %s\n", cmp.Or(strings.Join(h.Jobs, ", "), "none"))
	if !h.Measured {
		fmt.Fprintln(w, "Errors are not measured; that needs perfmgr.")
	}
	if len(h.Trouble) == 0 {
		fmt.Fprintln(w, "No trouble is on record for the last day.")
	} else {
		printEntries(w, h.Trouble)
	}
}

func printJobView(w io.Writer, v api.JobView) {
	printJobs(w, []api.Job{v.Job})
	fmt.Fprintf(w, "\nIts routes use %d cables and %d switches.\n", v.Links, len(v.Switches))
	if len(v.Bad) == 0 {
		fmt.Fprintln(w, "No link on them is known to be bad.")
	} else {
		rows(w, "\nBAD LINK\tTO\tRATE\tPROBLEM", v.Bad, func(w io.Writer, l api.Link) {
			fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", short(l.Port), cmp.Or(short(*cmp.Or(l.Peer, &api.Port{})), "-"), cmp.Or(l.Rate, "-"), l.Problem)
		})
	}
	switch {
	case !v.Measured:
		fmt.Fprintln(w, "\nErrors and congestion are not measured; that needs perfmgr.")
	case len(v.Congested) == 0:
		fmt.Fprintln(w, "\nNone was congested in the last poll.")
	default:
		rows(w, "\nCONGESTED FROM\tTO\tLOAD\tEVIDENCE", v.Congested, func(w io.Writer, l api.LinkTraffic) {
			fmt.Fprintf(w, "%s\t%s\t%.0f%%\t%s\n", short(l.Port), short(l.Peer), 100*l.Load, l.Congestion)
		})
	}
	if v.Truncated {
		fmt.Fprintln(w, "\nThere are more than these.")
	}
}
