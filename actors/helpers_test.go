package actors_test

import (
	"bytes"
	"fmt"
	"runtime/debug"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(800) // the live heap is small
	goleak.VerifyTestMain(m)
}

// onFakeClock runs a named case in a bubble of its own.
func onFakeClock(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

// pass advances the fake clock, and lets everything that it has started finish.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func parse(t *testing.T, text string) *topology.Fabric {
	t.Helper()
	design, err := topology.Parse("test.net", strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return design
}

func cold(t *testing.T, spec string, options sim.Options) *daemontest.Fabric {
	return daemontest.NewFabric(t, daemontest.Load(t, spec), options)
}

func start(f *daemontest.Fabric, options ...string) *daemontest.Daemon {
	return f.Start(f.Design.Origin, statedir.Memory(), options...)
}

// once runs one sweep and returns its outcome.
func once(f *daemontest.Fabric, state *statedir.Dir, options ...string) (*daemontest.Daemon, error) {
	d := f.Start(f.Design.Origin, state, append(options, "once")...)
	defer d.Stop()
	return d, <-d.Ended()
}

func mustOnce(t *testing.T, f *daemontest.Fabric, state *statedir.Dir, options ...string) {
	t.Helper()
	if _, err := once(f, state, options...); err != nil {
		t.Fatal(err)
	}
	f.Verify()
}

func sets(f *daemontest.Fabric, attrs ...mad.Attr) (n int) {
	for _, attr := range attrs {
		n += f.Counts()[sim.Kind{SMP: true, Method: mad.Set, Attr: attr}]
	}
	return n
}

func smps(f *daemontest.Fabric) (n int) {
	for kind, count := range f.Counts() {
		if kind.SMP {
			n += count
		}
	}
	return n
}

func lids(f *daemontest.Fabric) map[topology.End]uint16 {
	all := map[topology.End]uint16{}
	for _, e := range f.EndPorts(f.Design.Origin) {
		all[e] = f.PortInfo(e).LID()
	}
	return all
}

func tables(f *daemontest.Fabric) [][]byte {
	rows := make([][]byte, len(f.Design.Nodes))
	for i := range rows {
		rows[i] = f.LFT(int32(i))
	}
	return rows
}

// carries reports whether either switch routes a host's LID over the cable at e.
func carries(f *daemontest.Fabric, e topology.End) bool {
	for _, end := range []topology.End{e, f.Design.Port(e).Peer} {
		if bytes.IndexByte(f.LFT(end.Node), end.Port) >= 0 {
			return true
		}
	}
	return false
}

// faultOf returns the message of a standing fault of some kind, or "".
func faultOf(d *daemontest.Daemon, kind string) string {
	for _, fault := range d.Status.Faults() {
		if fault.Kind == kind {
			return fault.Message
		}
	}
	return ""
}

func wantText(t *testing.T, got any, parts ...string) {
	t.Helper()
	text, _ := got.(string)
	if err, ok := got.(error); ok {
		text = err.Error()
	}
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q does not mention %q", text, part)
		}
	}
}

// activeHosts counts the adapter ports that are Active.
func activeHosts(f *daemontest.Fabric) (n int) {
	for _, e := range f.EndPorts(f.Design.Origin) {
		if e.Port != 0 && f.PortInfo(e).State() == mad.Active {
			n++
		}
	}
	return n
}

func hex(n uint64) string { return fmt.Sprintf("%#x", n) }
