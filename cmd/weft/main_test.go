package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestMain makes the test binary act as weft when it is started through a link of weft's names.
func TestMain(m *testing.M) {
	if name := filepath.Base(os.Args[0]); name == "weft" || name == "opensm" {
		main()
	}
	m.Run()
}

// install links the test binary into a folder as weft, and returns that path.
func install(t *testing.T) string {
	self, err := os.Executable()
	path := filepath.Join(t.TempDir(), "weft")
	if err = errors.Join(err, os.Symlink(self, path)); err != nil {
		t.Fatal(err)
	}
	return path
}

// TestScripts runs the scenarios in testdata. There `exits N PROGRAM ARG...` demands an exit status.
func TestScripts(t *testing.T) {
	weft := install(t)
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("WEFT", weft)
			env.Setenv("PATH", filepath.Dir(weft)+":"+env.Getenv("PATH"))
			env.Setenv("OSM_CACHE_DIR", filepath.Join(env.WorkDir, "cache"))
			env.Setenv("IBSIM_SOCKNAME", "weft-absent-"+strconv.Itoa(os.Getpid()))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
	})
}

func exits(ts *testscript.TestScript, _ bool, args []string) {
	status, err := 0, ts.Exec(args[1], args[2:]...)
	if failure, ok := errors.AsType[*exec.ExitError](err); ok {
		status, err = failure.ExitCode(), nil
	}
	if ts.Check(err); strconv.Itoa(status) != args[0] {
		ts.Fatalf("the exit status is %d", status)
	}
}
