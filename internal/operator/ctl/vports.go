package ctl

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weft-sm/weft/internal/operator/api"
)

func (c *client) vports() *cobra.Command {
	cmd := command("vports [NODE]", "List the virtual ports of guests under their hosts", 0, 1, get(c, "vports", printVPortHosts, "node"))
	cmd.Long = cmd.Short + ".\n\nA NODE is a server, an adapter, a switch for the hosts on it, or the port GUID or LID of one virtual port."
	return cmd
}

func printVPortHosts(w io.Writer, hosts []api.VPortHost) {
	if len(hosts) == 0 {
		fmt.Fprintln(w, "No virtual port is up.")
	}
	for i, h := range hosts {
		if i > 0 {
			fmt.Fprintln(w)
		}
		printVirtual(w, h.Port, h.Virtual)
	}
}

// printVirtual puts a guest's own text last and in quotes, so that it cannot pass for another column.
func printVirtual(w io.Writer, host api.Port, v api.Virtual) {
	fmt.Fprintf(w, "Virtual ports of %v\n", host)
	if len(v.VPorts) > 0 {
		rows(w, "  INDEX\tPORT GUID\tSTATE\tLID\tP_KEYS\tTENANTS\tDESCRIPTION", v.VPorts, func(w io.Writer, p api.VPort) {
			lid := fmt.Sprint(p.LID)
			if p.LID == 0 {
				lid = "-"
			} else if p.SharesLID {
				lid += ", shared"
			}
			fmt.Fprintf(w, "  %d\t%v\t%s\t%s\t%s\t%s\t\"%s\"\n", p.Index, p.GUID, p.State, lid,
				cmp.Or(strings.Join(p.PKeys, ","), "-"), cmp.Or(strings.Join(p.Tenants, ","), "-"), p.Description)
		})
	}
	for _, p := range v.VPorts {
		if p.Barred != "" {
			fmt.Fprintf(w, "  Index %d gets no keys and no LID, since %s.\n", p.Index, p.Barred)
		}
	}
	if v.Refusal != "" {
		fmt.Fprintf(w, "  They are left alone: %s.\n", v.Refusal)
	} else if v.Trouble != "" {
		fmt.Fprintf(w, "  Trouble: %s.\n", v.Trouble)
	}
}
