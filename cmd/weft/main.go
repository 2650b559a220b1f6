// Weft is an InfiniBand subnet manager and subnet administrator.
package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/weft-sm/weft/internal/operator/ctl"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/telemetry/version"
	"github.com/weft-sm/weft/internal/text/exit"
)

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "weft",
		Short:         "An InfiniBand subnet manager",
		Version:       version.String(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(
		newAuditCommand(), newRunCommand(), newRouteCommand(), newCheckCommand(), ctl.NewCommand(), newSimCommand(),
		newManualCommand(), newVersionCommand(),
	)
	completeFlags(root)
	return root
}

// expand spells flags out for the commands that take OpenSM's.
func expand(root *cobra.Command, args []string) ([]string, error) {
	cmd, _, err := root.Find(args)
	if err == nil && (cmd.Version != "" || cmd.Flags().Lookup("config") != nil) {
		cmd.InitDefaultHelpFlag()
		cmd.InitDefaultVersionFlag()
		return config.Expand(cmd.Flags(), args)
	}
	return args, nil
}

func main() {
	root, args := newRootCommand(), os.Args[1:]
	if filepath.Base(os.Args[0]) == "opensm" {
		args = append([]string{"run"}, args...)
	}
	// Whatever fails before a command starts is bad usage.
	started := false
	root.PersistentPreRun = func(cmd *cobra.Command, _ []string) { started = cmd.ValidateFlagGroups() == nil }
	args, err := expand(root, args)
	if err == nil {
		root.SetArgs(args)
		err = root.Execute()
	}
	if !started {
		err = exit.BadInput(err)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(exit.Status(err))
}
