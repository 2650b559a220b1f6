package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cpuguy83/go-md2man/v2/md2man"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weft-sm/weft/internal/telemetry/version"
)

// overview is the body of weft(8), in Markdown.
const overview = `weft discovers, addresses and routes an InfiniBand fabric, repairs it when links fail,
and answers the hosts' path and multicast queries. It takes OpenSM's flags and reads OpenSM's files.
**weft run** is the daemon, and **weft ctl** talks to it. The manual begins at /usr/share/doc/weft/README.md.

# FILES
**/etc/opensm/opensm.conf**
: Options. Flags override them.

**/etc/default/weft**
: Flags for the units weft.service and weft@GUID.service.

**/var/cache/opensm**
: The state directory, unless --state-dir or OSM_CACHE_DIR names another. It holds guid2lid and the control socket.

# SIGNALS
SIGHUP reloads every file. SIGUSR1 reopens the log. SIGTERM and SIGINT hand the fabric to a standby and stop.

# EXIT STATUS
0 is success, 1 a job that failed, and 2 bad usage or input.`

func newManualCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "manual DIR",
		Short:  "Write the man pages, for packaging",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE:   func(cmd *cobra.Command, args []string) error { return writeManPages(cmd.Root(), args[0]) },
	}
}

func writeManPages(cmd *cobra.Command, dir string) error {
	for _, below := range cmd.Commands() {
		if below.IsAvailableCommand() {
			if err := writeManPages(below, dir); err != nil {
				return err
			}
		}
	}
	return os.WriteFile(filepath.Join(dir, manName(cmd)+".8"), md2man.Render([]byte(manPage(cmd))), 0o644)
}

func manName(cmd *cobra.Command) string { return strings.ReplaceAll(cmd.CommandPath(), " ", "-") }

// literal keeps help texts from being read as Markdown.
var literal = strings.NewReplacer(`\`, `\\`, "*", `\*`, "_", `\_`, "[", `\[`, "<", `\<`, "`", "\\`", "|", `\|`, "#", `\#`).Replace

// manPage returns a command's page in Markdown. Cobra's own pages do not say what value a flag takes.
func manPage(cmd *cobra.Command) string {
	var b strings.Builder
	description := literal(cmp.Or(cmd.Long, cmd.Short+"."))
	if !cmd.HasParent() {
		description = overview
	} else if cmd.Parent().Name() == "completion" {
		description = cmd.Long // which is in Markdown
	}
	fmt.Fprintf(&b, "%% %q \"8\" \"\" \"weft %s\" \"weft\"\n", strings.ToUpper(manName(cmd)), version.String())
	fmt.Fprintf(&b, "# NAME\n%s \\- %s\n\n# SYNOPSIS\n**%s**\n\n", manName(cmd), cmd.Short, literal(cmd.UseLine()))
	if cmd.Aliases != nil {
		fmt.Fprintf(&b, "It is also called **%s**.\n\n", strings.Join(cmd.Aliases, "**, **"))
	}
	fmt.Fprintf(&b, "# DESCRIPTION\n%s\n\n", description)
	if cmd.HasAvailableSubCommands() {
		b.WriteString("# COMMANDS\n")
	}
	for _, below := range cmd.Commands() {
		if below.IsAvailableCommand() {
			fmt.Fprintf(&b, "**%s**\n: %s. See **%s**(8).\n\n", literal(below.Use), literal(below.Short), literal(manName(below)))
		}
	}
	b.WriteString("# OPTIONS\n")
	cmd.InitDefaultHelpFlag()
	cmd.InitDefaultVersionFlag()
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if !f.Hidden {
			b.WriteString(manOption(f))
		}
	})
	if cmd.HasParent() {
		fmt.Fprintf(&b, "# SEE ALSO\n**%s**(8)\n", literal(manName(cmd.Parent())))
	}
	return b.String()
}

func manOption(f *pflag.Flag) string {
	form, usage := pflag.UnquoteUsage(f)
	term := "**--" + literal(f.Name) + "**"
	if f.Shorthand != "" {
		term = "**-" + f.Shorthand + "**, " + term
	}
	if form != "" {
		term += " *" + literal(form) + "*"
	}
	if !slices.Contains([]string{"", "0", "0s", "false", "[]"}, f.DefValue) {
		usage += " (default " + f.DefValue + ")"
	}
	return term + "\n: " + literal(usage) + "\n\n"
}
