package offline

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/policy/routefiles"
	"github.com/weft-sm/weft/internal/testkit/lab"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func save(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestEveryPairOfTheRealToolsFilesGetsOneVerdict(t *testing.T) {
	var design strings.Builder
	if err := must(topology.Load("torus:5,1,1,2")).Write(&design); err != nil {
		t.Fatal(err)
	}
	l := lab.Ibsim(t, save(t, t.TempDir(), "design", design.String()), "opensm", "ibnetdiscover", "iblinkinfo", "dump_fts")
	must(l.Run("", "opensm", "--once", "-D", "0x43", "-f", "stdout", "--dump_files_dir", l.Dir))
	printed := func(program string, args ...string) string {
		return save(t, l.Dir, program+strings.Join(args, ""), must(l.Run("", program, args...)))
	}
	dumps := []string{printed("dump_fts"), printed("dump_fts", "-n"), filepath.Join(l.Dir, "opensm-lfts.dump"), filepath.Join(l.Dir, "opensm.fdbs")}
	var want Figures
	for _, cables := range []string{
		printed("ibnetdiscover", "-s"), printed("ibnetdiscover", "-p", "-s"), printed("iblinkinfo"), printed("iblinkinfo", "-l"), filepath.Join(l.Dir, "opensm-subnet.lst"),
	} {
		for _, dump := range dumps {
			got := must(Job{Topology: cables, Judge: []string{dump}}.Run()).Figures
			if got.Cycle = nil; want.MaxLinkLoad == 0 { // the ring has one in each direction
				want = got
			}
			if diff := cmp.Diff(want, got); diff != "" || !got.CreditLoop || got.BrokenHostRoutes+got.UnjudgedRoutes > 0 {
				t.Errorf("%s with %s: %+v\n%s", cables, dump, got, diff)
			}
		}
	}
}

func TestADumpIsJudgedAsFarAsItGoes(t *testing.T) {
	dir := t.TempDir()
	must(Job{Topology: "fattree2:4", DumpDir: dir}.Run())
	cables := filepath.Join(dir, "opensm-subnet.lst")
	judge := func(text string) *Report {
		return must(Job{Topology: cables, Judge: []string{save(t, dir, "dump", text)}}.Run())
	}
	for name, stride := range map[string]int{"opensm-lfts.dump": 37, "opensm.fdbs": 7} {
		whole := string(must(os.ReadFile(filepath.Join(dir, name))))
		if r := judge(whole); !r.OK || len(r.Warnings) > 0 {
			t.Fatalf("%s: %+v", name, r)
		}
		before := 1 << 30
		for end := strings.Index(whole, "\n") + 1; end < strings.LastIndex(whole, "\n0x"); end += stride {
			r := judge(whole[:end])
			if r.OK || r.BrokenHostRoutes+r.BrokenSMRoutes > 0 || r.UnjudgedRoutes == 0 || r.UnjudgedRoutes > before ||
				!strings.Contains(strings.Join(r.Warnings, ""), "switch 0x") {
				t.Fatalf("%s, cut after %q: %+v", name, whole[max(0, end-40):end], r)
			}
			before = r.UnjudgedRoutes
		}
	}

	whole := string(must(os.ReadFile(filepath.Join(dir, "opensm-lfts.dump"))))
	tables := strings.SplitAfter(whole, "dumped\n")
	guid := regexp.MustCompile(`guid (0x\w+)`).FindStringSubmatch(tables[1])[1]
	brokenOff := tables[1][:strings.Index(tables[1], "0x0003 ")] + "SubnGet() failed; MAD status 0x0 AM 0x1\nibroute: iberror: failed: dump tables\n$ ibroute 3\n"
	unread := fmt.Sprintf("SubnGet(LFT) failed on switch 'a' DR path slid 0; dlid 0; 0,1 Node GUID %s SMA LID 4; MAD status 0x0 AM 0x0\n", guid)
	for want, text := range map[string]string{
		"cut short in the table of switch " + guid: strings.Replace(whole, tables[1], brokenOff, 1),
		"0x0000 to 0x003f of switch " + guid:       whole[:130] + unread + whole[130:],
	} {
		if r := judge(text); len(r.Warnings) != 1 || !strings.Contains(r.Warnings[0], want) || r.BrokenHostRoutes > 0 || r.OK {
			t.Errorf("want %q: %+v", want, r)
		}
		if _, err := routefiles.ReadTables(filepath.Join(dir, "dump")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the file engine got %v, not %q", err, want)
		}
	}

	// A wrong entry in the part that is there still breaks routes.
	wrong := regexp.MustCompile(`(?m)^(0x0001) \d+`).ReplaceAllString(whole, "$1 000")
	if r := judge(wrong[:len(wrong)/2]); r.BrokenHostRoutes == 0 || r.UnjudgedRoutes == 0 {
		t.Errorf("%+v", r)
	}
}
