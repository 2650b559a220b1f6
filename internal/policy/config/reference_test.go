package config

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var update = flag.Bool("update", false, "rewrite the reference in docs/configuration.md")

func reference() string {
	var b strings.Builder
	section := ""
	for _, o := range Default().options() {
		if o.section != section {
			section = o.section
			fmt.Fprintf(&b, "\n### %s\n\n| Option | Flag | Default | Status | Effect |\n|---|---|---|---|---|\n", section)
		}
		var flags []string
		if o.short != "" {
			flags = append(flags, "`-"+o.short+"`")
		}
		if o.long != o.short {
			flags = append(flags, "`--"+o.long+"`")
		}
		if o.implied == "FALSE" {
			flags[len(flags)-1] += " (FALSE)"
		}
		status := [...]string{honoured: "honoured", meaningless: "no meaning", unsupported: "not supported"}[o.support]
		if o.own {
			status = "weft's own"
		}
		if o.startOnly {
			status += ", at start"
		}
		initial := "`" + o.initial + "`"
		if o.initial == null {
			initial = ""
		}
		fmt.Fprintf(&b, "| `%s` | %s | %s | %s | %s |\n", o.name, strings.Join(flags, ", "), initial, status, o.help)
	}
	return b.String()
}

func TestReferencePageIsCurrent(t *testing.T) {
	const (
		path   = "../../../docs/configuration.md"
		marker = "<!-- The rest is generated: go test ./internal/policy/config -run Reference -update -->\n"
	)
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	prose, tables, ok := strings.Cut(string(page), marker)
	if !ok {
		t.Fatalf("%s lacks the line %s", path, marker)
	}
	if *update {
		tables = reference()
		if err := os.WriteFile(path, []byte(prose+marker+tables), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if diff := cmp.Diff(reference(), tables); diff != "" {
		t.Errorf("%s is stale; run this test with -update:\n%s", path, diff)
	}
}
