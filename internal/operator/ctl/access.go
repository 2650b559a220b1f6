package ctl

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/text/plain"
)

// accessCommands are about who may change things, and who did.
func (c *client) accessCommands() []*cobra.Command {
	return []*cobra.Command{c.token(), c.log()}
}

func (c *client) token() *cobra.Command {
	list := get(c, "tokens", printTokens)
	cmd := command("token", "Create, list or revoke the tokens that api_listen takes", 0, -1, func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			return unknown(cmd, args[0])
		}
		return list(cmd, nil)
	})
	var readOnly bool
	create := command("create NAME", "Print a new token, which is never shown again", 1, 1, func(cmd *cobra.Command, args []string) error {
		var created api.NewToken
		if err := c.call(cmd.Context(), http.MethodPost, "token/create", url.Values{"name": args, "read_only": {fmt.Sprint(readOnly)}}, &created); err != nil {
			return err
		}
		return show(c, cmd.OutOrStdout(), created, func(w io.Writer, t api.NewToken) { fmt.Fprintln(w, t.Token) })
	})
	create.Flags().BoolVar(&readOnly, "read-only", false, "let it ask, but change nothing")
	cmd.AddCommand(create,
		command("list", "List the tokens' names", 0, 0, list),
		command("revoke NAME", "End a token, and the client certificates of its name", 1, 1, c.post("token/revoke", "name")),
	)
	return cmd
}

func printTokens(w io.Writer, tokens []api.Token) {
	table(w, "NAME\tACCESS\tCREATED\tBY", func(w io.Writer) {
		for _, t := range tokens {
			access := map[bool]string{false: "read-write", true: "read-only"}[t.ReadOnly]
			fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", plain.Text(t.Name), access, t.Created.Local().Format(time.DateTime), plain.Text(t.By))
		}
	})
}

func (c *client) log() *cobra.Command {
	var last uint
	cmd := command("log [TEXT]", "Show the audit trail: who changed what, or only the changes that mention TEXT", 0, 1, func(cmd *cobra.Command, args []string) error {
		return ask(c, cmd, "log", url.Values{"last": {fmt.Sprint(last)}, "match": args}, printChanges)
	})
	cmd.Flags().UintVarP(&last, "last", "n", 50, "show the last `N` changes")
	return cmd
}

func printChanges(w io.Writer, changes []api.Change) {
	table(w, "TIME\tWHO\tFROM\tOUTCOME\tCHANGE", func(w io.Writer) {
		for _, c := range changes {
			if c.Message != "" {
				c.What += ": " + c.Message
			}
			if c.Manager != "" {
				c.From += " at " + c.Manager
			}
			fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\n", c.Time.Local().Format(time.DateTime), plain.Text(c.Who), plain.Text(c.From), plain.Text(c.Outcome), plain.Text(c.What))
		}
	})
}
