package main

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// completeFlags has each flag's value completed by what its help calls it. Only a file or a topology is offered files.
func completeFlags(cmd *cobra.Command) {
	if cmd.ValidArgsFunction == nil && !strings.Contains(cmd.Use, " ") {
		cmd.ValidArgsFunction = cobra.NoFileCompletions
	}
	complete := func(flag *pflag.Flag) {
		form, _ := pflag.UnquoteUsage(flag)
		words, directive := []string(nil), cobra.ShellCompDirectiveNoFileComp
		switch {
		case form == "DIR":
			directive = cobra.ShellCompDirectiveFilterDirs
		case form == "FILE" || form == "TOPOLOGY":
			directive = cobra.ShellCompDirectiveDefault
		case strings.Contains(form, "|"):
			words = strings.Split(form, "|")
		}
		_ = cmd.RegisterFlagCompletionFunc(flag.Name, cobra.FixedCompletions(words, directive)) // fails only for one that has its own
	}
	cmd.Flags().VisitAll(complete)
	cmd.PersistentFlags().VisitAll(complete)
	for _, below := range cmd.Commands() {
		completeFlags(below)
	}
}
