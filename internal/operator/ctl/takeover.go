package ctl

import (
	"cmp"
	"io"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/operator/audit"
)

func (c *client) previewTakeover() *cobra.Command {
	return command("preview", "On a standby, say what it would write if it became master", 0, 0, func(cmd *cobra.Command, _ []string) error {
		var preview api.TakeoverPreview
		if err := c.call(cmd.Context(), http.MethodGet, "preview", nil, &preview); err != nil {
			return err
		}
		c.answered = true
		return cmp.Or(show(c, cmd.OutOrStdout(), preview, func(w io.Writer, p api.TakeoverPreview) { _ = audit.WritePreview(w, p) }), audit.Verdict(preview.Findings))
	})
}
