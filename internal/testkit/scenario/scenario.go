// Package scenario runs text scripts against protocol code, on an embedded fabric and a fake clock,
// with no actor system. The scripts are in a package's testdata, in the format of
// github.com/cockroachdb/datadriven, and `go test -rewrite` replaces their expected output.
//
// These commands are common to all. A place is a node's name, and a port's number after a colon.
//
//	fabric [twin=(A, B)] [enhanced]  builds one from a cable a line, such as "H1:1 S1:2". Names that begin
//	                                 with H are adapters, and the others switches of 6 ports. B gets A's GUIDs.
//	change                           causes a fault a line: cut P, restore P, connect P Q, reboot N,
//	                                 silence N, wake N, drop N METHOD ATTRIBUTE, drop nothing, wait DURATION
//	when N METHOD ATTRIBUTE          causes such faults just before the next such SMP reaches a node
package scenario

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/cockroachdb/datadriven"
)

// A Command carries out one of a script's commands. Its output is what it prints to the rig.
type Command func(d *datadriven.TestData)

var guidInAName = regexp.MustCompile(`"(\w+)" \(0x[0-9a-f]{16}\)`)

// Run plays each script in testdata on a rig of its own, with the commands that setUp returns.
func Run(t *testing.T, setUp func(*Rig) map[string]Command) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		synctest.Test(t, func(t *testing.T) {
			r := &Rig{T: t}
			commands := setUp(r)
			commands["fabric"], commands["when"] = r.build, r.when
			commands["change"] = func(d *datadriven.TestData) { r.change(d.Input) }
			datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
				command := commands[d.Cmd]
				if command == nil {
					d.Fatalf(t, "there is no command %q", d.Cmd)
				}
				r.output.Reset()
				r.smps = nil
				command(d)
				return guidInAName.ReplaceAllString(r.output.String(), "$1")
			})
		})
	})
}

// Printf adds a line to the output of the running command.
func (r *Rig) Printf(format string, args ...any) {
	fmt.Fprintln(&r.output, strings.TrimRight(fmt.Sprintf(format, args...), " "))
}

// Must ends the script at an error.
func (r *Rig) Must(err error) {
	r.T.Helper()
	if err != nil {
		r.T.Fatal(err)
	}
}

// Values returns those of an argument, or none if it is not given.
func Values(d *datadriven.TestData, key string) []string {
	arg, _ := d.Arg(key)
	return arg.Vals
}
