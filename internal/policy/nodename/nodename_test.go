package nodename

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func load(t *testing.T, text string) (Map, []string, error) {
	path := filepath.Join(t.TempDir(), "names")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(path)
}

func TestLoad(t *testing.T) {
	got, warnings, err := load(t, "\ufeff# rack 1\r\n0x10\t\"leaf #1 (top)\" # new\r\n\r\n  0x11 bare name\r\n0x11 \"bare name\"\n0x12 “curly”")
	if diff := cmp.Diff(Map{0x10: "leaf #1 (top)", 0x11: "bare name", 0x12: "curly"}, got); err != nil || diff != "" || warnings != nil {
		t.Errorf("%v %q\n%s", err, warnings, diff)
	}
}

func TestPlaceholdersGetAWarning(t *testing.T) {
	for line, want := range map[string]string{
		`0x0000000000000000 "spare"`: "cannot be zero",
		`0x???? "spare"`:             "not a number",
		"leaf 0x10":                  "not a number",
		"0x11":                       "0x11 has no name",
		`0x11 ""`:                    "0x11 has no name",
		`0x10 "b"`:                   `0x10 keeps its first name, "a"`,
		`0x10 "a" rack 3`:            `the name is taken to be "a"`,
	} {
		got, warnings, err := load(t, "0x10 a\n"+line+"\n0x20 z\n")
		if err != nil || len(warnings) != 1 || !strings.Contains(warnings[0], "names:2: ") || !strings.Contains(warnings[0], want) || !maps.Equal(got, Map{0x10: "a", 0x20: "z"}) {
			t.Errorf("%q gave %v, %q, %v", line, got, warnings, err)
		}
	}
}

func TestRenameIsNotFooledByADescription(t *testing.T) {
	message := `"x\" (0x0000000000000010)" (0x0000000000000011) port 1 to "old" (0x0000000000000010) port 2`
	if got, want := (Map{0x10: "new"}).Rename(message), strings.Replace(message, "old", "new", 1); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
