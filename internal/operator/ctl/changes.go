package ctl

import (
	"fmt"
	"io"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/weft-sm/weft/internal/operator/api"
)

func (c *client) changeCommands() []*cobra.Command {
	set := command("set NAME VALUE", "Change an option until the next reload or restart", 2, 2, c.post("set", "name", "value"))
	set.ValidArgs = []string{"max_wire_smps", "max_switch_smps", "smp_batch", "routing_workers", "sa_workers"}
	return []*cobra.Command{
		command("resweep [heavy|light]", "Sweep now, and wait for the end", 0, 1, c.post("resweep", "kind")),
		c.action("reroute", "Replace the routes in use with fresh ones"),
		command("rebalance", "Move the routes that it is worth moving for balance", 0, 0, c.post("rebalance")),
		command("sweep on|off", "Turn automatic sweeps and repairs on or off", 1, 1, c.post("sweep", "state")),
		command("priority [0-15]", "Show or change the manager's priority", 0, 1, c.priority),
		command("loglevel [FLAGS]", "Show or change log_flags: 0x03 is usual, and 0x07 adds detail", 0, 1, c.setting("log_flags")),
		command("update_desc", "Read every node's description again", 0, 0, c.post("update_desc")),
		c.action("reload", "Read the files again, and wait until the fabric has the policy"),
		c.action("drain SWITCH|NODE:PORT", "Move traffic off a switch or a cable", "place"),
		command("undrain SWITCH|NODE:PORT", "Let traffic use a drained switch or cable again", 1, 1, c.post("undrain", "place")),
		command("forget [NODE[:PORT]]", "Accept the fabric as it is, or forget what is known against one cable or node", 0, 1, c.post("forget", "place")),
		set,
	}
}

func (c *client) priority(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return c.post("priority", "priority")(cmd, args)
	}
	var status api.Status
	if err := c.call(cmd.Context(), http.MethodGet, "status", named([]string{"0"}, "limit"), &status); err != nil {
		return err
	}
	return showValue(c, cmd, "priority", status.Priority)
}

// setting changes an option to the given value, or else to the argument. With neither it shows it.
func (c *client) setting(name string, value ...string) run {
	return func(cmd *cobra.Command, args []string) error {
		args = append(args, value...)
		if len(args) > 0 {
			return c.post("set", "name", "value")(cmd, []string{name, args[0]})
		}
		var cfg api.Config
		if err := c.call(cmd.Context(), http.MethodGet, "config", nil, &cfg); err != nil {
			return err
		}
		return showValue(c, cmd, name, cfg.Options[name])
	}
}

func showValue(c *client, cmd *cobra.Command, name string, value any) error {
	return show(c, cmd.OutOrStdout(), map[string]any{name: value}, func(w io.Writer, _ map[string]any) { fmt.Fprintln(w, name, value) })
}
