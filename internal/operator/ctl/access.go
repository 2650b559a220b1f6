package ctl

import (
	"fmt"
	"io"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/text/plain"
)

// accessCommands are about who may change things, and who did.
func (c *client) accessCommands() []*cobra.Command {
	return []*cobra.Command{c.log()}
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
			fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\n", c.Time.Local().Format(time.DateTime), plain.Text(c.Who), plain.Text(c.From), plain.Text(c.Outcome), plain.Text(c.What))
		}
	})
}
