package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// Each file is as costly for its size as its format allows: some just within a limit, and the rest far past one.
func TestLargePolicyFilesTakeBoundedMemory(t *testing.T) {
	if testing.Short() {
		t.Skip("the race detector multiplies memory")
	}
	const mostMiB, fits, huge = 400, 16<<20 - 1<<10, 60 << 20
	weft, path := install(t), filepath.Join(t.TempDir(), "file")
	for _, c := range []struct {
		flag, head, item, tail string
		size, status           int
	}{
		{"-P", "A=1 : ", "1,", ";", huge, 2},
		{"-P", "A=1 : ", "1,", ";", fits, 2},
		{"-P", "A=1 :\n", "1\n", ";", huge, 2},
		{"-P", "", "1:;", "", fits, 2},
		{"-P", "A=1 : ", "%d,", ";", 7_000_000, 0},
		{"-P", "", "p%d=1 : ALL,ALL,ALL,ALL;", "", 7_000_000, 0},
		{"-P", "", "1 : 0x0002c9030%07d=full, SELF, ALL_ROUTERS, ALL_SWITCHES=limited;\n", "", fits, 0},
		{"-F", "", "a\n", "", huge, 2},
		{"-F", "allowed_sm_guids ", "1,", "\n", fits, 2},
		{"-F", "routing_engine ", "a,", "\n", fits, 2},
		{"-Y", "qos-ulps\nsrp, target-port-guid ", "1,", "1 : 0\ndefault : 0\nend-qos-ulps\n", fits, 2},
		{"-Y", "qos-ulps\nsrp, target-port-guid ", "1,", "1 : 0\ndefault : 0\nend-qos-ulps\n", 1_000_000, 0},
		{"-a", "", "1\n", "", huge, 2},
		{"-O", "1 ", "1 ", "\n", fits, 0},
		{"--node-name-map", "", "%d a name of some length\n", "", 14_000_000, 0},
	} {
		file := must(os.Create(path))(t)
		w := bufio.NewWriter(file)
		size, _ := w.WriteString(c.head)
		for i := 1; size < c.size; i++ {
			item := c.item
			if strings.Contains(item, "%") {
				item = fmt.Sprintf(item, i)
			}
			n, _ := w.WriteString(item)
			size += n
		}
		fmt.Fprint(w, c.tail)
		must(0, errors.Join(w.Flush(), file.Close()))(t)

		cmd := exec.CommandContext(t.Context(), weft, "check", "-F", os.DevNull, "--state-dir", t.TempDir(), c.flag, path)
		out, _ := cmd.CombinedOutput()
		used := cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss >> 10
		t.Logf("%s with %d bytes of %q: %d MiB", c.flag, size, c.item, used)
		if used > mostMiB || cmd.ProcessState.ExitCode() != c.status || c.status == 2 && !strings.Contains(string(out), "than") {
			t.Errorf("it took %d MiB, and ended with %v: %.200s", used, cmd.ProcessState, out)
		}
	}
}
