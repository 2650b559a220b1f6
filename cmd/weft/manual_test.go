package main

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weft-sm/weft/internal/testkit/lab"
)

func TestEveryCommandHasAManPageWithItsUsageAndFlags(t *testing.T) {
	lab.Require(t, "groff")
	dir := t.TempDir()
	must(exec.CommandContext(t.Context(), install(t), "manual", dir).Output())(t)
	var check func(*cobra.Command)
	check = func(cmd *cobra.Command) {
		path := filepath.Join(dir, strings.ReplaceAll(cmd.CommandPath(), " ", "-")+".8")
		page := string(must(exec.CommandContext(t.Context(), "groff", "-man", "-Tascii", "-P-cbou", "-rLL=9999n", "-rHY=0", path).CombinedOutput())(t))
		wanted := []string{cmd.Use, cmd.Short}
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			if !f.Hidden {
				wanted = append(wanted, "-"+f.Name)
			}
		})
		for _, text := range wanted {
			if !strings.Contains(page, text) || strings.Contains(page, "troff:") || strings.Contains(page, "`") {
				t.Fatalf("%s lacks %q, or has markup:\n%s", path, text, page)
			}
		}
		for _, below := range cmd.Commands() {
			if !below.Hidden {
				check(below)
			}
		}
	}
	check(newRootCommand())
}
