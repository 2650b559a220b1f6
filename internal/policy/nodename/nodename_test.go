package nodename

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func load(t *testing.T, text string) (Map, error) {
	path := filepath.Join(t.TempDir(), "names")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(path)
}

func TestLoad(t *testing.T) {
	got, err := load(t, "\ufeff# rack 1\r\n0x10\t\"leaf #1 (top)\" # new\r\n\r\n  0x11 bare name\r\n0x11 \"bare name\"")
	if diff := cmp.Diff(Map{0x10: "leaf #1 (top)", 0x11: "bare name"}, got); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
	for text, want := range map[string]string{
		"leaf 0x10":              "names:1: ",
		"\n0x10":                 "names:2: 0x10 has no name",
		`0x10 "leaf`:             "names:1: write the name within",
		"0x10 “leaf”":            "names:1: write the name within",
		"0x10 \"a\"\n0x10 \"b\"": `names:2: 0x10 is named "a" on line 1`,
	} {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}

func TestRenameIsNotFooledByADescription(t *testing.T) {
	message := `"x\" (0x0000000000000010)" (0x0000000000000011) port 1 to "old" (0x0000000000000010) port 2`
	if got, want := (Map{0x10: "new"}).Rename(message), strings.Replace(message, "old", "new", 1); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
