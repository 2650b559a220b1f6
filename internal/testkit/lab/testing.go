package lab

import (
	"os"
	"strings"
	"testing"
)

// Require skips the test unless the programs are installed.
// Where WEFT_REQUIRE_INTEROP is set, it fails the test instead.
func Require(t testing.TB, programs ...string) {
	t.Helper()
	missing := strings.Join(Missing(programs...), ", ")
	if missing == "" {
		return
	}
	if os.Getenv("WEFT_REQUIRE_INTEROP") != "" {
		t.Fatalf("WEFT_REQUIRE_INTEROP is set, and these are not installed: %s", missing)
	}
	t.Skipf("interoperability test skipped: not installed: %s", missing)
}

// New opens a lab that lasts for the test, with no simulator. The test needs ibsim-run and the programs.
func New(t testing.TB, programs ...string) *Lab {
	t.Helper()
	Require(t, append([]string{"ibsim-run"}, programs...)...)
	l, err := Open()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := l.Close(); err != nil {
			t.Error(err)
		}
	})
	return l
}

// Ibsim is New with ibsim running on a topology file.
func Ibsim(t testing.TB, topologyFile string, programs ...string) *Lab {
	t.Helper()
	l := New(t, append([]string{"ibsim"}, programs...)...)
	if err := l.StartIbsim(topologyFile); err != nil {
		t.Fatal(err)
	}
	return l
}
