package ctl

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/text/exit"
	"github.com/weft-sm/weft/internal/text/textfile"
)

// NewCommand returns weft ctl.
func NewCommand() *cobra.Command {
	c := &client{}
	root := c.root()
	root.PersistentFlags().StringVar(&c.stateDir, "state-dir", "", "the daemon's state `DIR`; else $OSM_CACHE_DIR, else /var/cache/opensm")
	root.PersistentFlags().StringVarP(&c.guid, "guid", "g", "", "where managers share the state directory, the port `GUID` of the one to ask")
	c.completeByUsage(root)
	return root
}

func (c *client) root() *cobra.Command {
	root := parent("ctl", "Ask a running weft, or tell it what to do", help)
	root.Long = root.Short + ".\n\nA NODE is a description, its first word, a name from the node-name map, a GUID or a LID.\nNODE:PORT names one of its ports."
	root.PersistentFlags().BoolVar(&c.json, "json", false, "print JSON")
	root.PersistentFlags().DurationVar(&c.timeout, "timeout", 0, "stop waiting for an answer after this long, such as 30s")
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Health:", c.healthCommands()},
		{"Links:", c.linkCommands()},
		{"The fabric:", c.fabricCommands()},
		{"Changes:", c.changeCommands()},
		{"Tenants:", c.tenantCommands()},
		{"Jobs:", c.jobCommands()},
		{"Access:", []*cobra.Command{c.token(), c.log()}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, command := range group.commands {
			command.GroupID = group.title
			root.AddCommand(command)
		}
	}
	c.reportFailures(root)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		// Parsing stopped at the bad flag, perhaps before this one.
		c.json = c.json || slices.Contains(os.Args, "--json")
		return c.report(cmd, err)
	})
	return root
}

func (c *client) reportFailures(cmd *cobra.Command) {
	check, do := cmd.Args, cmd.RunE
	cmd.Args = func(cmd *cobra.Command, args []string) error { return c.report(cmd, check(cmd, args)) }
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return c.report(cmd, do(cmd, args)) }
	for _, below := range cmd.Commands() {
		c.reportFailures(below)
	}
}

// report gives a script that asked for JSON an object in place of the answer that it did not get.
func (c *client) report(cmd *cobra.Command, err error) error {
	if err != nil && c.json && !c.answered {
		_ = json.NewEncoder(cmd.OutOrStdout()).Encode(api.Failure{Error: err.Error()}) // err is what matters
	}
	return err
}

// parent describes a command that has others below it. bare runs where none of them is named.
func parent(use, short string, bare run) *cobra.Command {
	return command(use, short, 0, -1, func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return bare(cmd, nil)
		}
		var names []string
		for _, below := range cmd.Commands() {
			names = append(names, below.Name())
		}
		return exit.BadInput(textfile.Unknown("command", args[0], names...))
	})
}

func help(cmd *cobra.Command, _ []string) error { return cmd.Help() }

func usage(cmd *cobra.Command) error { return exit.BadInput(errors.New("usage: " + cmd.UseLine())) }

type run = func(cmd *cobra.Command, args []string) error

// command describes one that takes from least to most arguments. A negative most is no limit.
func command(use, short string, least, most int, do run) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, RunE: do,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) < least || most >= 0 && len(args) > most {
				return usage(cmd)
			}
			return nil
		},
	}
}

// named pairs arguments with the names that the API has for them.
func named(args []string, names ...string) url.Values {
	query := url.Values{}
	for i, arg := range args {
		query.Add(names[min(i, len(names)-1)], arg)
	}
	return query
}

// get runs a query, whose arguments have the given names.
func get[T any](c *client, route string, text func(io.Writer, T), names ...string) run {
	return func(cmd *cobra.Command, args []string) error {
		return ask(c, cmd, route, named(args, names...), text)
	}
}

func ask[T any](c *client, cmd *cobra.Command, route string, query url.Values, text func(io.Writer, T)) error {
	_, err := request(c, cmd, http.MethodGet, route, query, text)
	return err
}

// request prints the daemon's answer, and returns it for a command whose exit status depends on it.
func request[T any](c *client, cmd *cobra.Command, method, route string, query url.Values, text func(io.Writer, T)) (answer T, err error) {
	if err := c.call(cmd.Context(), method, route, query, &answer); err != nil {
		return answer, err
	}
	c.answered = true
	return answer, show(c, cmd.OutOrStdout(), answer, text)
}

// post runs a command of the daemon's, whose arguments have the given names.
func (c *client) post(route string, names ...string) run {
	return func(cmd *cobra.Command, args []string) error {
		_, err := request(c, cmd, http.MethodPost, route, withFlags(cmd, named(args, names...)), printOutcome)
		return err
	}
}

// withFlags adds the command's own flags, which the API has under the same names.
func withFlags(cmd *cobra.Command, query url.Values) url.Values {
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		if f.Changed {
			query.Set(strings.ReplaceAll(f.Name, "-", "_"), f.Value.String())
		}
	})
	return query
}

func printOutcome(w io.Writer, o api.Outcome) { fmt.Fprintln(w, plainLines(o.Message)) }

func show[T any](c *client, out io.Writer, answer T, text func(io.Writer, T)) error {
	if c.json {
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		return encoder.Encode(answer)
	}
	w := bufio.NewWriter(out)
	text(w, answer)
	return w.Flush()
}

// table aligns the tab-separated cells that fill writes.
func table(w io.Writer, heading string, fill func(io.Writer)) {
	cells := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if heading != "" {
		fmt.Fprintln(cells, heading)
	}
	fill(cells)
	cells.Flush()
}

// rows is table for a line about each item of a list.
func rows[T any](w io.Writer, heading string, list []T, row func(io.Writer, T)) {
	table(w, heading, func(w io.Writer) {
		for _, item := range list {
			row(w, item)
		}
	})
}
