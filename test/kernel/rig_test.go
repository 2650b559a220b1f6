//go:build guest

package kernel_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/testkit/lab"
)

const (
	shape = "fattree2:4"
	// patience allows for an emulated processor on a busy machine.
	patience = 60 * time.Second
)

// A rig is a cold fabric with three of its hosts in the kernel, each on a leaf of its own.
type rig struct {
	*testing.T
	lab      *lab.Lab
	cabling  *topology.Fabric
	fabric   *sim.Fabric
	hosts    []topology.End // the first on each leaf
	adapters sync.Map       // by port GUID
	// destinations has the DGID of each MAD from a virtual port, by TID, since the fabric does not pass it on.
	destinations sync.Map
	// watcher, if set, sees each MAD that enters the kernel.
	watcher atomic.Pointer[func(*adapter, *header, mad.MAD)]
	lftSets atomic.Int64
	// Managers run on home, which weft chooses by itself, and clients on the others.
	home, near, far *adapter
}

func newRig(t *testing.T) *rig {
	r := &rig{T: t}
	var err error
	r.cabling, err = topology.Generate(shape)
	r.must(err)
	r.fabric, err = sim.New(r.cabling, sim.Options{Device: adjustDevice})
	r.must(err)
	r.findHosts()
	r.watchPorts()
	r.home, r.near, r.far = r.plug(0), r.plug(1), r.plug(2)
	r.lab, err = lab.Open()
	r.must(err)
	t.Cleanup(func() {
		r.must(r.lab.Close())
		r.eachAdapter((*adapter).unplug)
		r.must(r.fabric.Close())
	})
	return r
}

func adjustDevice(_ int32, d *sim.Device) {
	d.PartitionCap = min(d.PartitionCap, tableSize)
	d.MulticastCap = min(d.MulticastCap, 64) // osmtest uses up every one
	d.WithholdsSpeeds = false                // or OpenSM would rate paths to a switch too low to compare
}

func (r *rig) findHosts() {
	for _, node := range r.cabling.Nodes {
		isHost := func(p topology.Port) bool { return p.Linked() && r.cabling.Nodes[p.Peer.Node].Type == mad.Adapter }
		if i := slices.IndexFunc(node.Ports, isHost); i >= 0 {
			r.hosts = append(r.hosts, node.Ports[i].Peer)
		}
	}
}

func (r *rig) linkedPorts() (count int) {
	for _, node := range r.cabling.Nodes {
		for _, p := range node.Ports {
			if p.Linked() {
				count++
			}
		}
	}
	return count
}

func (r *rig) switches() (count int) {
	for _, node := range r.cabling.Nodes {
		if node.Type == mad.Switch {
			count++
		}
	}
	return count
}

// watchPorts refreshes a port as it answers a Set, and all of them often enough to notice their links.
func (r *rig) watchPorts() {
	r.fabric.Filter(func(at topology.End, m mad.MAD) bool {
		if m.Class().IsSMP() && m.Method() == mad.Set && m.Attr() == mad.AttrLFT {
			r.lftSets.Add(1)
		}
		if a := r.adapterAt(at); a != nil && m.Class().IsSMP() && m.Method() == mad.GetResp {
			a.refresh(m.Attr() == mad.AttrPortInfo && (*mad.PortInfo)(m.Data()).ClientReregister())
		}
		return false
	})
	go func() {
		for ctx := r.Context(); ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			r.eachAdapter(func(a *adapter) { a.refresh(false) })
		}
	}()
}

func (r *rig) adapterAt(at topology.End) *adapter { return r.adapterOf(r.cabling.Port(at).GUID) }

func (r *rig) adapterOf(guid uint64) *adapter {
	value, _ := r.adapters.Load(guid)
	a, _ := value.(*adapter)
	return a
}

func (r *rig) eachAdapter(do func(*adapter)) {
	for _, a := range r.adapters.Range {
		do(a.(*adapter))
	}
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// eventually waits for a check to pass, and fails the test with its last complaint.
func (r *rig) eventually(check func() error) {
	r.Helper()
	err := check()
	for deadline := time.Now().Add(patience); err != nil && time.Now().Before(deadline); err = check() {
		time.Sleep(100 * time.Millisecond)
	}
	r.must(err)
}

func (r *rig) command(format string, args ...any) *exec.Cmd {
	words := strings.Fields(fmt.Sprintf(format, args...))
	return r.lab.Command(context.Background(), "", words[0], words[1:]...)
}

// try runs a command line whose words hold no spaces.
func (r *rig) try(format string, args ...any) (string, error) {
	cmd := r.command(format, args...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", cmd, err, tail(string(out)))
	}
	return string(out), err
}

func (r *rig) run(format string, args ...any) string {
	r.Helper()
	out, err := r.try(format, args...)
	r.must(err)
	return out
}

// start runs a daemon, whose log is shown if the test fails.
func (r *rig) start(format string, args ...any) *lab.Process {
	r.Helper()
	p, err := r.lab.Start(r.command(format, args...))
	r.must(err)
	r.Cleanup(func() {
		if r.Failed() {
			r.Logf("%s:\n%s", p.Cmd, tail(p.Log()))
		}
	})
	return p
}

// tail spares the serial console, which is slow.
func tail(text string) string { return text[max(0, len(text)-6000):] }

func (r *rig) writeFile(name, text string) string {
	r.must(os.WriteFile(filepath.Join(r.lab.Dir, name), []byte(text), 0o644))
	return name
}
