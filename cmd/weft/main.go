// Weft is an InfiniBand subnet manager and subnet administrator.
package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/weft-sm/weft/internal/operator/ctl"
	"github.com/weft-sm/weft/internal/text/exit"
)

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "weft",
		Short:         "An InfiniBand subnet manager",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(
		newRunCommand(), newRouteCommand(), newCheckCommand(), ctl.NewCommand(), newSimCommand(),
		newManualCommand(), newVersionCommand(),
	)
	return root
}

func main() {
	root, args := newRootCommand(), os.Args[1:]
	if filepath.Base(os.Args[0]) == "opensm" {
		args = append([]string{"run"}, args...)
	}
	root.SetArgs(args)
	// Whatever fails before a command starts is bad usage.
	started := false
	root.PersistentPreRun = func(cmd *cobra.Command, _ []string) { started = cmd.ValidateFlagGroups() == nil }
	err := root.Execute()
	if !started {
		err = exit.BadInput(err)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(exit.Status(err))
}
