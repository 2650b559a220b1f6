package actors_test

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
)

// A swap is pairs of ports whose cables change places.
type swap [][2]topology.End

func trunkSwap(f *daemontest.Fabric) swap {
	return swap{{f.End("spine-0-0", 2), f.End("spine-0-0", 3)}, {f.End("spine-0-1", 2), f.End("spine-0-1", 3)}}
}

func hostSwap(f *daemontest.Fabric) swap {
	return swap{{f.End("leaf-0-1", 1), f.End("leaf-0-2", 1)}}
}

func (s swap) unplug(f *daemontest.Fabric) {
	for _, pair := range s {
		f.Cut(pair[0])
		f.Cut(pair[1])
	}
}

func (s swap) plug(f *daemontest.Fabric) {
	for _, pair := range s {
		f.Connect(pair[0], f.Design.Port(pair[1]).Peer)
		f.Connect(pair[1], f.Design.Port(pair[0]).Peer)
	}
}

// A witness tells the Sets that land on another device than they were meant for: by who last gave
// its NodeInfo at the end of their route, and by what they hold.
type witness struct {
	*daemontest.Fabric
	policies []tenants

	mu         sync.Mutex
	identified map[string]int32
	lids       map[int32]uint16
	stray      error
}

func newWitness(f *daemontest.Fabric, policies ...tenants) *witness {
	return &witness{Fabric: f, policies: policies, identified: map[string]int32{}, lids: map[int32]uint16{}}
}

func (w *witness) firstStray() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.stray
}

func (w *witness) filter(at topology.End, m mad.MAD) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case m.Class() != mad.ClassDirected:
	case m.Method() == mad.Get && m.Attr() == mad.AttrNodeInfo:
		w.identified[string(m.InitialPath())] = at.Node
	case m.Method() == mad.Set && w.stray == nil && (!w.routeIsKnown(at, string(m.InitialPath())) || !w.suits(at, m)):
		w.stray = fmt.Errorf("a Set of %s(%#x) by route %v has landed on %s", m.Attr(), m.Modifier(), m.InitialPath(), w.Design.Nodes[at.Node].Description)
	}
	return false
}

// routeIsKnown lets a switch vouch for the hosts that it has always had.
func (w *witness) routeIsKnown(at topology.End, route string) bool {
	if node, asked := w.identified[route]; asked && node == at.Node {
		return true
	}
	if route == "" || w.Design.Nodes[at.Node].Type == mad.Switch {
		return false
	}
	leaf, asked := w.identified[route[:len(route)-1]]
	return asked && leaf == w.Design.Port(at).Peer.Node
}

func (w *witness) suits(at topology.End, m mad.MAD) bool {
	isSwitch := w.Design.Nodes[at.Node].Type == mad.Switch
	switch data := m.Data(); {
	case m.Attr() == mad.AttrPortInfo && (!isSwitch || uint8(m.Modifier()) == 0):
		lid := (*mad.PortInfo)(data).LID()
		w.lids[at.Node] = cmp.Or(w.lids[at.Node], lid)
		return lid == w.lids[at.Node]
	case m.Attr() == mad.AttrLFT && m.Modifier() == 0:
		own := slices.Index(data[1:], 0) + 1
		return own == 0 || own == int(w.lids[at.Node])
	case m.Attr() == mad.AttrPKeyTable && !isSwitch:
		for entry := range slices.Chunk(data[:], 2) {
			key := binary.BigEndian.Uint16(entry) &^ 0x8000
			if key != 0 && key != 0x7fff && !slices.ContainsFunc(w.policies, func(p tenants) bool { return p.has(w.Fabric, at, key) }) {
				return false
			}
		}
	}
	return true
}

func TestCablesSwappedWhileSweepsAreOffMisdirectNoWrite(t *testing.T) {
	for name, cables := range map[string]func(*daemontest.Fabric) swap{"trunks": trunkSwap, "hosts": hostSwap} {
		onFakeClock(t, name, func(t *testing.T) {
			f, before, after := cold(t, smallTree, wired), tenants{red: {1}}, tenants{red: {1, 4}}
			file, w := before.save(t, f, ""), newWitness(f, before, after)
			filterBy(f, w.filter, isolated(t, f, []topology.End{f.Design.Origin}, before, after))
			d := start(f, file)
			d.WaitUp()
			must(t, d.SetSweeping(t.Context(), false))
			cables(f).plug(f)
			pass(time.Minute)

			after.save(t, f, file)
			if err := d.Reload(t.Context()); err == nil || d.Status.State().Up {
				t.Errorf("a reload that cannot have reached its host ended with %v, and up is %t", err, d.Status.State().Up)
			}
			spine := status.Place{GUID: f.Design.Nodes[f.Node("spine-0-1")].GUID}
			t.Log(d.Drain(t.Context(), spine), d.Undrain(t.Context(), spine)) // either may fail
			if err := after.isUp(f); d.Status.State().Up && err != nil {
				t.Errorf("the subnet is reported as up, but %v", err)
			}

			must(t, d.SetSweeping(t.Context(), true))
			must(t, d.Resweep(t.Context(), false))
			for _, err := range []error{w.firstStray(), f.Audit(f.Design.Origin), after.inForce(f, f.Design.Origin)} {
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
}

// swapInASweep swaps cables at every point of bring-up, and of a reload that gives one host a key and takes another's.
// People take two seconds for it, and then no Set may stray.
func swapInASweep(t *testing.T, takes time.Duration) {
	for name, cables := range map[string]func(*daemontest.Fabric) swap{"trunks": trunkSwap, "hosts": hostSwap} {
		for sweep, reloads := range map[string]bool{"bring-up": false, "reload": true} {
			atEveryPoint(t, name+" in "+sweep, func(t *testing.T, p *point) int {
				f := cold(t, tinyTree, wired)
				policies := []tenants{{red: {1, 3}, blue: {3, 4, 5}}, {red: {1, 2, 3}, blue: {3, 5}}}
				if !reloads {
					policies = policies[1:]
				}
				var mu sync.Mutex
				var swapped time.Time
				plug := func() {
					cables(f).plug(f)
					mu.Lock()
					defer mu.Unlock()
					swapped = time.Now()
				}
				strike := p.strike(nil, func() {
					if cables(f).unplug(f); takes == 0 {
						plug()
					} else {
						time.AfterFunc(takes, plug)
					}
				})
				file, w, last := policies[0].save(t, f, ""), newWitness(f, policies...), policies[len(policies)-1]
				apart := isolated(t, f, []topology.End{f.Design.Origin}, policies...)
				if filterBy(f, w.filter, apart); !reloads {
					filterBy(f, strike, w.filter, apart)
				}
				d := start(f, file)
				whenUp(t, d, func(began time.Time) {
					mu.Lock()
					defer mu.Unlock()
					// Links that come up long after they went down are separate news, each with its own trap.
					if mustKnow := w.firstStray() != nil || takes == 0 && !swapped.IsZero() && began.After(swapped); !mustKnow {
						return
					}
					if err := last.isUp(f); err != nil {
						t.Errorf("the subnet is reported as up, but %v", err)
					}
				})
				if reloads {
					d.WaitUp()
					last.save(t, f, file)
					filterBy(f, strike, w.filter, apart)
					_ = d.Reload(t.Context()) // it may fail, and is then finished later
				}
				pass(time.Second)
				points := int(p.seen.Load())
				pass(takes + 12*time.Second)
				must(t, last.isUp(f))
				if takes > 0 {
					must(t, w.firstStray())
				}
				if synctest.Wait(); !d.Status.State().Up {
					t.Errorf("the subnet is not reported as up: %v", d.Status.Faults())
				}
				return points
			})
		}
	}
}

func TestCablesSwappedInASweepMisdirectNoWrite(t *testing.T) { swapInASweep(t, 2*time.Second) }

// A Set that is on its way when cables change places in no time at all cannot be called back.
func TestAnInstantSwapLetsNoOutsiderInAndIsUndoneBeforeUp(t *testing.T) { swapInASweep(t, 0) }
