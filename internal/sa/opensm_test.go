package sa_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/zap"

	"github.com/weft-sm/weft/actors"
	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/internal/perfmgr"
	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/process"
	"github.com/weft-sm/weft/internal/sa/dump"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/telemetry/metrics"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
	"github.com/weft-sm/weft/internal/testkit/lab"
	"github.com/weft-sm/weft/internal/testkit/simhost"
)

var stress = flag.Bool("stress", false, "also run the osmtest flows that take seconds each")

// A bench is ibsim with a manager's host and a client's.
type bench struct {
	*lab.Lab
	t               *testing.T
	manager, client string
	// lids replaces the names of two hosts and a switch.
	lids *strings.Replacer
}

func newBench(t *testing.T) *bench {
	design, path := daemontest.Load(t, tree), filepath.Join(t.TempDir(), "tree.topo")
	var text strings.Builder
	hosts := simhost.Adapters(design)
	b := &bench{t: t, manager: design.Nodes[hosts[0].Node].Name, client: design.Nodes[hosts[5].Node].Name}
	b.must(design.AssignLIDs(0))
	near := design.Port(hosts[1])
	b.lids = strings.NewReplacer("NEAR", fmt.Sprint(near.LID), "FAR", fmt.Sprint(design.Port(hosts[15]).LID),
		"LEAF", fmt.Sprint(design.Nodes[near.Peer.Node].Ports[0].LID))
	b.must(design.Write(&text))
	b.must(os.WriteFile(path, []byte(text.String()), 0o600))
	b.Lab = lab.Ibsim(t, path, "opensm", "saquery", "osmtest")
	return b
}

func (b *bench) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

// withWeft runs a function while weft manages the fabric. Options are pairs of a name and a value.
func (b *bench) withWeft(run func(), options ...string) {
	flags, log, m := new(config.Flags), zap.NewNop(), metrics.New()
	for i := 0; i < len(options); i += 2 {
		flags.Set(options[i], options[i+1])
	}
	p, err := policy.Load(flags, nil)
	b.must(err)
	services := process.Services{
		Log: log, Metrics: m, Status: status.New(log, m), State: statedir.Memory(), Flags: flags, Counters: new(perfmgr.Monitor),
		Open: func() (hw.Transport, error) { return b.Dial(b.manager) },
	}
	manager, err := actors.Start(services, p)
	b.must(err)
	defer manager.Stop()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	b.must(services.Status.Wait(ctx, func() bool { return services.Status.State().Up }))
	run()
}

func (b *bench) withOpenSM(run func(), args ...string) {
	opensm, err := b.StartOpenSM(b.manager, args...)
	b.must(err)
	defer opensm.Stop()
	b.must(opensm.WaitFor("SUBNET UP", time.Minute))
	run()
}

// mayDiffer matches a running count, and the capability mask in which weft also has NDR.
var mayDiffer = regexp.MustCompile(`(?m)^\s*(ActCount|Capability mask 2)\..*$`)

func (b *bench) answers(queries string) map[string][]string {
	answers := map[string][]string{}
	for query := range strings.SplitSeq(queries, ";") {
		out, err := b.Run(b.client, "saquery", strings.Fields(b.lids.Replace(query))...)
		if b.must(err); out == "" {
			b.t.Errorf("saquery %s printed nothing", query)
		}
		answers[query] = strings.Split(mayDiffer.ReplaceAllString(out, ""), "\n")
	}
	return answers
}

// weft takes over OpenSM's fabric, and so keeps its LIDs and routes.
func TestNarrowAnswersEqualOpenSMs(t *testing.T) {
	const queries = "-c; NR FAR; NR LEAF; PIR FAR; PIR LEAF/0; PIR LEAF/1; SWIR LEAF; LR LEAF/1; LR FAR; SMIR; GIR FAR/0; -g;" +
		"--smkey 1 PKTR FAR/1/0; SL2VL LEAF/1/2; VLAR LEAF/1/1; LFTR LEAF/0; PR --dgid ff12:401b:ffff::ffff:ffff;" +
		"--src-to-dst NEAR:FAR; --src-to-dst FAR:FAR; --src-to-dst FAR:LEAF;" +
		"PR --slid NEAR --dlid FAR --service_id 0x1234 --pkey 0x7fff; PR --slid NEAR --dlid FAR --mtu 0x83 --rate 0x43 --sl 3"
	b := newBench(t)
	var ours, theirs map[string][]string
	b.withOpenSM(func() { theirs = b.answers(queries) }, "-Q")
	b.withWeft(func() { ours = b.answers(queries) }, "qos", "TRUE")
	if diff := cmp.Diff(theirs, ours); diff != "" {
		t.Errorf("(-OpenSM +weft):\n%s", diff)
	}
}

func (b *bench) osmtest(flow string) {
	if out, err := b.Run(b.client, "osmtest", strings.Fields(flow)...); err != nil || !strings.Contains(out, "PASS") {
		b.t.Errorf("osmtest %s: %v\n%s", flow, err, out[max(len(out)-2000, 0):])
	}
}

func TestOsmtest(t *testing.T) {
	b, flows := newBench(t), []string{"-f c", "-f m -M2"}
	if *stress {
		flows = append(flows, "-f m -M4", "-f f -s1", "-f f -s2", "-f f -s3", "-f f -s4")
	}
	for _, flow := range flows {
		began := time.Now()
		b.withWeft(func() { b.osmtest(flow) })
		t.Log(flow, time.Since(began))
	}
}

func TestEachManagerLoadsTheOthersDatabase(t *testing.T) {
	const queries = "--smkey 1 MCMR --mgid ff12:401b:ffff::ffff:ffff; MCMR --mgid ff12:a01c:fe80::fb34:5678"
	b := newBench(t)
	var want map[string][]string
	same := func() {
		if diff := cmp.Diff(want, b.answers(queries)); diff != "" {
			t.Errorf("(-saved +loaded):\n%s", diff)
		}
	}
	populate := func() {
		b.osmtest("-f m -M2")
		want = b.answers(queries)
	}
	path, options := filepath.Join(b.Dir, dump.FileName), filepath.Join(b.Dir, "opensm.conf")
	b.withWeft(populate, "sa_db_dump", "TRUE", "dump_files_dir", b.Dir)
	b.withOpenSM(same, "-S", path)
	b.must(os.Remove(path))
	b.must(os.WriteFile(options, []byte("sa_db_dump TRUE\n"), 0o600))
	b.withOpenSM(populate, "-F", options, "--dump_files_dir", b.Dir)
	b.withWeft(same, "sa_db_file", path)
}
