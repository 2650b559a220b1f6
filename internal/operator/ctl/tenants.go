package ctl

import (
	"fmt"
	"io"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/weft-sm/weft/internal/operator/api"
)

func (c *client) tenantCommands() []*cobra.Command {
	join := command("join PKEY NODE...", "Put nodes in a tenant, and create that if need be", 2, -1, c.changeTenant("partition/join"))
	join.Flags().Bool("limited", false, "let them talk only to full members")
	join.Flags().Bool("index0", false, "put the key in slot 0 of their P_Key tables")
	join.Flags().Bool("ipoib", true, "give a new tenant an IPoIB broadcast group")
	qos := command("qos PKEY", "Set a tenant's SL, and the MTU and rate of its broadcast group", 1, 1, c.post("partition/qos", "pkey"))
	qos.Flags().String("mtu", "", "the MTU in `BYTES`")
	qos.Flags().String("rate", "", "the rate in `GBPS`")
	qos.Flags().String("sl", "", "the service `LEVEL`")

	partition := parent("partition", "Put nodes in tenants' partitions, or take them out", help)
	partition.Long = partition.Short + ".\n\nA NODE is a GUID, a server's name, which stands for all its adapters, or a hostlist such as gpu[001-064].\n" +
		"A command returns when the ports that are up have confirmed it, and exits with 1 if one has not."
	partition.AddCommand(join, qos,
		command("leave PKEY NODE...", "Take nodes out of a tenant", 2, -1, c.changeTenant("partition/leave")),
		command("delete PKEY", "Take all members out of a tenant", 1, 1, c.changeTenant("partition/delete")))
	return []*cobra.Command{partition, command("tenants [PKEY]", "List the tenants, or the members of one", 0, 1, c.tenants)}
}

func (c *client) changeTenant(route string) run {
	return func(cmd *cobra.Command, args []string) error {
		query := withFlags(cmd, named(args, "pkey", "node"))
		change, err := request(c, cmd, http.MethodPost, route, query, func(w io.Writer, change api.TenantChange) { printOutcome(w, change.Outcome) })
		if err == nil && len(change.Unconfirmed) > 0 {
			err = fmt.Errorf("the change is stored, but not every port has confirmed it (such ports: %d)", len(change.Unconfirmed))
		}
		return err
	}
}

func (c *client) tenants(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return ask(c, cmd, "tenants", named(args, "pkey"), printMembers)
	}
	return ask(c, cmd, "tenants", nil, func(w io.Writer, tenants []api.Tenant) {
		rows(w, "P_KEY\tIPOIB\tMTU\tGB/S\tSL\tPORTS\tABSENT\tUNCONFIRMED", tenants, func(w io.Writer, t api.Tenant) {
			states := map[string]int{}
			for _, m := range t.Members {
				states[m.State]++
			}
			fmt.Fprintf(w, "%s\t%t\t%d\t%v\t%d\t%d\t", t.PKey, t.IPoIB, t.MTU, t.Gbps, t.SL, len(t.Members))
			if states[""] > 0 { // only the master knows
				fmt.Fprintln(w, "-\t-")
			} else {
				fmt.Fprintf(w, "%d\t%d\n", states["absent"], states["unconfirmed"])
			}
		})
	})
}

func printMembers(w io.Writer, tenants []api.Tenant) {
	rows(w, "PORT GUID\tNAME\tMEMBERSHIP\tSTATE", tenants, func(w io.Writer, t api.Tenant) {
		for _, m := range t.Members {
			if m.Index0 {
				m.Membership += ", index 0"
			}
			fmt.Fprintf(w, "%v\t%s\t%s\t%s\n", m.GUID, m.Name, m.Membership, m.State)
		}
	})
}
