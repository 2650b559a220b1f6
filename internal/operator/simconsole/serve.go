package simconsole

import (
	"bufio"
	"fmt"
	"io"
	"strings"
)

const prompt = "sim> "

// Serve runs the commands in input, prompting as ibsim does, and reports whether one was Quit.
func (c *Console) Serve(input io.Reader, output io.Writer) (quit bool, err error) {
	lines := bufio.NewScanner(input)
	for fmt.Fprint(output, prompt); lines.Scan(); fmt.Fprint(output, prompt) {
		switch line := strings.TrimSpace(lines.Text()); strings.ToLower(line) {
		case "quit":
			return true, nil
		case "help", "?":
			fmt.Fprint(output, Help(), "Quit\n")
		case "":
		default:
			if line[0] == '#' { // as in ibsim, which shows a script how far it has got
				fmt.Fprintln(output, line)
			} else if err := c.Run(line); err != nil {
				fmt.Fprintln(output, "#", err)
			}
		}
	}
	return false, lines.Err()
}
