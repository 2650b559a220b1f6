package ctl

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"

	"github.com/spf13/cobra"
)

const prompt = "weft $ "

var consoleWord = regexp.MustCompile(`"([^"]*)"|'([^']*)'|(\S+)`)

// Console runs the commands that it reads, until its input or the context ends.
func Console(ctx context.Context, daemon http.Handler, in io.Reader, out io.Writer) {
	lines := bufio.NewScanner(in)
	for fmt.Fprint(out, prompt); lines.Scan() && ctx.Err() == nil; fmt.Fprint(out, prompt) {
		var args []string
		for _, m := range consoleWord.FindAllStringSubmatch(lines.Text(), -1) {
			args = append(args, m[1]+m[2]+m[3])
		}
		if args == nil {
			continue
		}
		// Flags keep their values, so each line gets commands of its own.
		root := (&client{daemon: daemon}).root()
		root.SilenceErrors, root.SilenceUsage, root.CompletionOptions = true, true, cobra.CompletionOptions{DisableDefaultCmd: true}
		root.SetArgs(args)
		root.SetOut(out)
		if err := root.ExecuteContext(ctx); err != nil {
			fmt.Fprintln(out, err)
		}
	}
	if err := lines.Err(); err != nil {
		fmt.Fprintln(out, "the console is closed:", err)
	}
}
