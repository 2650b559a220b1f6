package control_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestTheCountersFileKeepsNodesThatLeftOnlyIfAsked(t *testing.T) {
	for option, kept := range map[string]bool{"perfmgr_rm_nodes FALSE": true, "perfmgr_rm_nodes TRUE": false} {
		path := filepath.Join(t.TempDir(), "counters")
		r := start(t, "event_db_dump_file "+path, option)
		dump := func(args ...string) string {
			r.ctl("resweep")
			r.ctl("perfmgr", "sweep")
			r.sees(r.ctl(append([]string{"perfmgr", "dump_counters"}, args...)...), path)
			text, err := os.ReadFile(path)
			must(t, err)
			return string(text)
		}
		r.sees(r.fails(1, "perfmgr", "dump_counters"), "no counters have been polled")
		r.count("H3", 1, "PortRcvErrors", 7)
		r.sees(dump(), "\"H3\" 0x", " active TRUE port 1\n", "     rcv_err              : 7\n")

		r.fabric.Cut(r.fabric.End("H3", 1))
		lines := dump("mach")
		if gone := regexp.MustCompile(`\nH3\t0x\w+\tFALSE\t1(\t[^\t]+){3}(\t0){3}\t7\t`).MatchString(lines); gone != kept || !kept && strings.Contains(lines, "H3") {
			t.Errorf("with %s:\n%s", option, lines)
		}
		for line := range strings.Lines(lines) {
			if columns := strings.Count(line, "\t") + 1; line != "\n" && columns != 28 {
				t.Fatalf("%d columns in %q", columns, line)
			}
		}

		r.fabric.Reboot(r.fabric.End("H3", 1).Node) // which zeroes its own counters
		r.fabric.Restore(r.fabric.End("H3", 1))
		if text := dump(); strings.Contains(text, "rcv_err              : 7\n") != kept || strings.Contains(text, "FALSE") {
			t.Errorf("with %s, after the return:\n%s", option, text)
		}
	}
}
