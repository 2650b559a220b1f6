package routing

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
)

// A history is a fabric that changes, and the routes that follow it.
type history struct {
	*testing.T
	saboteur
	router *Router
	plan   *Plan
	jobs   [][]uint16
	// strict has the referee follow every write of a rebalance.
	strict bool
}

func newHistory(t *testing.T, whole *topology.Fabric, options Options, out ...topology.End) *history {
	h := &history{T: t, saboteur: saboteur{whole: whole, rng: rand.New(rand.NewPCG(1, 1)), out: out}, router: routerFor(t, options)}
	h.plan = repaired(t, h.router, h.fabric(), nil, nil)
	return h
}

// without repairs the routes for a fabric that lacks just some cables and switches.
func (h *history) without(out ...topology.End) {
	h.out = out
	h.plan = repaired(h, h.router, h.fabric(), h.plan.Tables(), h.plan)
}

func (h *history) installed() Installed {
	in := installedOn(h.plan.fabric, h.plan)
	in.Jobs = h.jobs
	return in
}

func (h *history) propose() *Proposal {
	h.Helper()
	proposal, err := h.router.Rebalance(h.installed())
	if err != nil {
		h.Fatal(err)
	}
	return proposal
}

// install returns how many entries have changed.
func (h *history) install(proposal *Proposal) int {
	h.Helper()
	before := h.plan
	for !proposal.Done() {
		in, whole := h.installed(), proposal.Whole()
		plan, update := h.router.Advance(proposal, in)
		if plan == nil {
			break
		}
		if !whole && (update.Stops() > 0 || update.StopsMulticast()) || plan.ChangesSLs(before) {
			h.Fatalf("single moves stop %d routes or multicast, or SLs change", update.Stops())
		}
		if h.strict {
			checkUpdate(h.T, update, plan, in)
			checkRepair(h.T, plan.fabric, plan.Tables(), plan)
			checkLoads(h.T, plan)
		}
		h.plan = plan
	}
	return h.since(before)
}

func (h *history) rebalance() int { h.Helper(); return h.install(h.propose()) }

func (h *history) since(before *Plan) int {
	entries, _ := changedEntries(before.Tables(), h.plan.Tables())
	return entries
}

// load returns the routes on a cable, both ways.
func (h *history) load(cable topology.End) int64 {
	loads, err := PortLoads(h.plan.fabric, h.plan.Tables())
	if err != nil {
		h.Fatal(err)
	}
	far := h.whole.Port(cable).Peer
	return loads[cable.Node][cable.Port] + loads[far.Node][far.Port]
}

// checkBalance holds the routes to 10% of fresh ones' busiest link, and 3% of their bisection.
func (h *history) checkBalance(options Options) {
	h.Helper()
	got, want := measured(h.T, h.plan), measured(h.T, planned(h, h.plan.fabric, options))
	if 10*got.MaxLinkLoad > 11*want.MaxLinkLoad || got.Bisection < 0.97*want.Bisection {
		h.Errorf("%+v, and fresh routes have %+v", got, want)
	}
}

// gpuCluster has leaves with uneven numbers of hosts and cables, and an adapter in every switch.
func gpuCluster(t *testing.T) *topology.Fabric {
	s := newSite()
	leaves, spines := s.addLeaves(16, 12), s.addSwitches(6)
	s.join(leaves, spines, 2)
	s.addHosts(spines[0], 3)
	s.addAggregationNodes()
	for i, leaf := range leaves {
		for cut := range i % 3 {
			s.Disconnect(topology.End{Node: leaf, Port: uint8(13 + (i+5*cut)%12)})
		}
	}
	s.scramble(rand.New(rand.NewPCG(2, 2)))
	return s.finish(t, 0)
}

// withLateHosts routes the switches, and then links the hosts in random order.
func withLateHosts(t *testing.T, whole *topology.Fabric, options Options) *history {
	var late []topology.End
	for e := range whole.EndPorts() {
		if e.Port != 0 && e != whole.Origin {
			late = append(late, e)
		}
	}
	rand.New(rand.NewPCG(3, 3)).Shuffle(len(late), func(i, j int) { late[i], late[j] = late[j], late[i] })
	h := newHistory(t, whole, options, late...)
	for batch := 1 + len(late)/40; len(h.out) > 0; {
		h.without(h.out[min(batch, len(h.out)):]...)
	}
	return h
}

func TestHostsThatComeLateEndAsBalancedAsInAWholeFabric(t *testing.T) {
	directors, onASwitch := newSite(), generated(t, "fattree3:8", 0)
	directors.addDirectors(4, 6, 6, 2, 3, 6)
	onASwitch.Origin = topology.End{Node: nodeNamed(t, onASwitch, "leaf-2-1")}
	for name, c := range map[string]struct {
		whole   *topology.Fabric
		options Options
	}{
		"fat tree":            {whole: generated(t, "fattree3:12", 0)},
		"manager on a switch": {whole: onASwitch},
		"directors":           {whole: directors.finish(t, 0)},
		"uneven":              {whole: gpuCluster(t)},
		"dragonfly":           {whole: generated(t, "dragonfly:4,2,2", 0)},
		"datelines":           {generated(t, "torus:6,6,1,2", 0), onVLs("auto", 4)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := withLateHosts(t, c.whole, c.options)
			if h.plan.Settled() {
				t.Error("no rebalance is called for")
			}
			h.rebalance()
			h.checkBalance(c.options)
			if moved := h.rebalance(); moved > 0 || !h.plan.Settled() {
				t.Errorf("a second rebalance moves %d entries", moved)
			}
		})
	}
}

// Fresh routes have 124 on other layers, and single moves get stuck at 460.
func TestARebalanceThatMustKeepItsLayersTakesRoutesThatAreSafeOnAny(t *testing.T) {
	h := withLateHosts(t, generated(t, "fattree3:8", 0), using("dfsssp"))
	h.strict = true
	h.rebalance()
	if q := measured(t, h.plan); q.MaxLinkLoad > 155 || q.Bisection < 0.57 {
		t.Errorf("%+v", q)
	}
}

func TestAReseatedCableMovesAboutWhatItCarried(t *testing.T) {
	for name, whole := range map[string]*topology.Fabric{"uneven": gpuCluster(t), "cut": generated(t, "fattree3:12/cut=20", 0)} {
		for _, story := range []string{"a host is off", "another cable is down", "the manager has restarted"} {
			t.Run(name+"/"+story, func(t *testing.T) {
				t.Parallel()
				h := newHistory(t, whole, Options{})
				out := []topology.End{h.pick(false)}
				if story == "another cable is down" {
					out = append(out, h.pick(true))
				}
				h.without(out...)
				h.rebalance()
				before, cable := h.plan, h.pick(true)
				load := h.load(cable)
				h.without(append(out, cable)...)
				carried := h.since(before)
				if story == "the manager has restarted" {
					h.plan = repaired(t, h.router, h.plan.fabric, h.plan.Tables(), nil)
				}
				h.without(out...)
				moved := h.rebalance()
				if differ := h.since(before); moved > 2*carried || differ > 100 && story != "the manager has restarted" || 3*h.load(cable) < 2*load {
					t.Errorf("%d entries went with the cable, %d came back and %d differ; its load was %d and is %d", carried, moved, differ, load, h.load(cable))
				}
				h.checkBalance(Options{})
			})
		}
	}
}

func TestLoadFollowsTheSpeedOfALink(t *testing.T) {
	for _, c := range []struct{ spec, engine string }{
		{"fattree2:12", "auto"}, {"fattree3:8", "auto"}, {"fattree2:12", "updn"}, {"fattree2:12", "minhop"}, {"random:24,6,3", "auto"},
	} {
		// Fresh routes stay on a link where it is the only shortest path.
		for rate, most := range map[mad.Rate]float64{{Lanes: 1, Speed: mad.SDR}: 0.2, {Lanes: 2, Speed: mad.EDR}: 0.8} {
			t.Run(fmt.Sprint(c.spec, "/", c.engine, "/", rate), func(t *testing.T) {
				t.Parallel()
				h := newHistory(t, generated(t, c.spec, 0), using(c.engine))
				cable := h.pick(true)
				load, full, before := h.load(cable), h.whole.Port(cable).Rate, h.plan
				retrain := func(rate mad.Rate) {
					h.whole.Connect(cable, h.whole.Port(cable).Peer, rate)
					h.without()
					h.rebalance()
				}
				retrain(rate)
				now := h.load(cable)
				fresh := (&history{T: t, saboteur: h.saboteur, plan: planned(t, h.plan.fabric, using(c.engine))}).load(cable)
				if float64(max(now, fresh)) > most*float64(load) {
					t.Errorf("the load was %d, and is %d, or %d under fresh routes", load, now, fresh)
				}
				if retrain(full); h.since(before) > 0 {
					t.Errorf("at full speed again, %d entries differ", h.since(before))
				}
			})
		}
	}
}

func TestAHostThatReturnsCostsOnlyItsOwnLIDs(t *testing.T) {
	h := newHistory(t, generated(t, "dragonfly:6,3,3", 0), Options{})
	h.without(h.pick(false))
	before := h.plan
	h.router.chain = nil // so that no engine can run
	if h.without(); h.since(before) != len(newReferee(h.whole).switches) || !h.plan.Settled() {
		t.Errorf("%d entries have changed; settled: %t", h.since(before), h.plan.Settled())
	}
}

func TestARebalanceLeavesTheRoutesWithinAJob(t *testing.T) {
	whole := generated(t, "fattree3:8", 0)
	spine := topology.End{Node: nodeNamed(t, whole, "spine-0-0")}
	h, r := newHistory(t, whole, Options{}, spine), newReferee(whole)
	h.without()
	h.jobs = make([][]uint16, 1)
	for lid := range 400 {
		if owner, ok := r.owners[lid]; ok && owner.Port != 0 && lid%3 == 0 {
			h.jobs[0] = append(h.jobs[0], uint16(lid))
		}
	}
	before := h.plan
	if h.rebalance(); h.load(topology.End{Node: spine.Node, Port: 1}) == 0 {
		t.Error("the new spine stays idle")
	}
	for _, from := range h.jobs[0] {
		for _, to := range h.jobs[0] {
			was, _ := r.walk(before.Tables(), r.leafOf(r.owners[int(from)]), int(to))
			if is, _ := r.walk(h.plan.Tables(), r.leafOf(r.owners[int(from)]), int(to)); !slices.Equal(was, is) {
				t.Fatalf("the route from LID %d to %d has moved", from, to)
			}
		}
	}
}

func TestEveryStateOfARebalanceIsSafe(t *testing.T) {
	eachSeed(t, func(t *testing.T, rng *rand.Rand, whole *topology.Fabric, options Options) {
		faults := saboteur{whole: whole, rng: rng}
		for range rng.IntN(6) {
			faults.strike()
		}
		if _, err := routerFor(t, options).Plan(faults.fabric()); err != nil {
			faults.out = nil
		}
		h := newHistory(t, whole, options, faults.out...)
		h.strict, h.rng = true, rng
		for range 3 {
			h.strike()
			h.without(h.out[rng.IntN(len(h.out)+1):]...)
			proposal := h.propose()
			if rng.IntN(3) == 0 { // a repair comes first
				h.without(append(h.out, h.pick(rng.IntN(2) == 0))...)
			}
			h.install(proposal)
		}
	})
}

// BenchmarkRebalanceAfterARestart proposes to use some cables that have returned, with no earlier routes to go back to.
func BenchmarkRebalanceAfterARestart(b *testing.B) {
	for _, spec := range []string{"fattree3:24", "fattree3:36"} {
		b.Run(spec, func(b *testing.B) {
			router, whole := routerFor(b, Options{}), generated(b, spec, 0)
			found := repaired(b, router, whole, planned(b, generated(b, spec+"/cut=8", 0), Options{}).Tables(), nil)
			for b.Loop() {
				proposal, err := router.Rebalance(installedOn(whole, found))
				if err != nil {
					b.Fatal(err)
				}
				b.ReportMetric(float64(proposal.Entries()), "entries")
			}
		})
	}
}
