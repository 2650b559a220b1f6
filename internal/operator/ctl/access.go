package ctl

import (
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/text/plain"
)

func (c *client) token() *cobra.Command {
	list := get(c, "tokens", printTokens)
	cmd := parent("token", "Create, list or revoke the tokens that api_listen takes", list)
	var readOnly bool
	create := command("create NAME", "Print a new token, which is never shown again", 1, 1, func(cmd *cobra.Command, args []string) error {
		query := url.Values{"name": args, "read_only": {fmt.Sprint(readOnly)}}
		_, err := request(c, cmd, http.MethodPost, "token/create", query, func(w io.Writer, t api.NewToken) { fmt.Fprintln(w, t.Token) })
		return err
	})
	create.Flags().BoolVar(&readOnly, "read-only", false, "let it ask, but change nothing")
	cmd.AddCommand(create,
		command("list", "List the tokens' names", 0, 0, list),
		command("revoke NAME", "End a token, and the client certificates of its name", 1, 1, c.post("token/revoke", "name")),
	)
	return cmd
}

func printTokens(w io.Writer, tokens []api.Token) {
	rows(w, "NAME\tACCESS\tCREATED\tBY", tokens, func(w io.Writer, t api.Token) {
		access := map[bool]string{false: "read-write", true: "read-only"}[t.ReadOnly]
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", plain.Text(t.Name), access, stamp(t.Created), plain.Text(t.By))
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
	rows(w, "TIME\tWHO\tFROM\tOUTCOME\tCHANGE", changes, func(w io.Writer, c api.Change) {
		if c.Message != "" {
			c.What += ": " + c.Message
		}
		if c.Manager != "" {
			c.From += " at " + c.Manager
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\n", stamp(c.Time), plain.Text(c.Who), plain.Text(c.From), plain.Text(c.Outcome), plain.Text(c.What))
	})
}
