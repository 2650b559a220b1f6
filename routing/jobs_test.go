package routing

import (
	"cmp"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/weft-sm/weft/hw/topology"
)

// serversOf groups the hosts' LIDs by the first words of their descriptions, and keeps the commonest size of server.
func serversOf(f *topology.Fabric) (servers [][]uint16) {
	var hosts []topology.End
	for e := range f.EndPorts() {
		if e.Port != 0 {
			hosts = append(hosts, e)
		}
	}
	slices.SortStableFunc(hosts, func(a, b topology.End) int {
		return cmp.Compare(f.Nodes[a.Node].Description, f.Nodes[b.Node].Description)
	})
	byName, sizes, commonest := map[string][]uint16{}, map[int]int{}, 0
	for _, e := range hosts {
		name, _, _ := strings.Cut(f.Nodes[e.Node].Description, " ")
		byName[name] = append(byName[name], f.Port(e).LID)
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		servers = append(servers, byName[name])
		size := len(byName[name])
		if sizes[size]++; sizes[size] > sizes[commonest] {
			commonest = size
		}
	}
	return slices.DeleteFunc(servers, func(s []uint16) bool { return len(s) != commonest })
}

func jobOn(servers [][]uint16, ranks []int) Job {
	job := Job{Rails: make([][]uint16, len(servers[0]))}
	for _, rank := range ranks {
		for rail, lid := range servers[rank] {
			job.Rails[rail] = append(job.Rails[rail], lid)
		}
	}
	return job
}

// scheduled returns the jobs of a cluster that has been kept full for a while, with jobs of up to 128 servers.
func scheduled(f *topology.Fabric, seed uint64, scatter bool) (jobs []Job) {
	servers, random := serversOf(f), rand.New(rand.NewPCG(seed, 0))
	owner := make([]int, len(servers))
	ranksOf := func(id int) (ranks []int) {
		for rank, o := range owner {
			if o == id {
				ranks = append(ranks, rank)
			}
		}
		return ranks
	}
	var running []int
	for id := 1; id <= 1000; id++ {
		size := min(1<<random.IntN(8), max(len(servers)/4, 2))
		for len(ranksOf(0)) < size {
			i := random.IntN(len(running))
			for _, rank := range ranksOf(running[i]) {
				owner[rank] = 0
			}
			running = slices.Delete(running, i, i+1)
		}
		free := ranksOf(0)
		if running = append(running, id); scatter {
			random.Shuffle(len(free), func(i, j int) { free[i], free[j] = free[j], free[i] })
		}
		for _, rank := range free[:size] {
			owner[rank] = id
		}
	}
	for _, id := range running {
		if ranks := ranksOf(id); len(ranks) > 1 {
			jobs = append(jobs, jobOn(servers, ranks))
		}
	}
	return jobs
}

// withJobs installs a fit, and gives the jobs their marks.
func withJobs(t testing.TB, router *Router, plan *Plan, jobs []Job) *Plan {
	t.Helper()
	proposal, marks, err := router.FitJobs(Installed{Tables: plan.Tables(), Plan: plan}, jobs)
	if err != nil {
		t.Fatal(err)
	}
	for !proposal.Done() {
		next, update := router.Advance(proposal, Installed{Tables: plan.Tables(), Plan: plan, Tree: plan.MulticastTree()})
		if plan = next; proposal.Outdated() || update.Stops() > 0 || update.StopsMulticast() {
			t.Fatalf("the fit is outdated (%t), or stops traffic", proposal.Outdated())
		}
	}
	for i := range jobs {
		jobs[i].Mark = marks[i]
	}
	return plan
}

// meanShares weighs each job by its size.
func meanShares(plan *Plan, jobs []Job) (ring, allToAll float64) {
	total := 0.0
	for i, p := range plan.Predict(jobs) {
		size := float64(len(jobs[i].Rails[0]))
		ring, allToAll, total = ring+size*p.Ring.Share, allToAll+size*p.AllToAll.Share, total+size
	}
	return ring / total, allToAll / total
}

func routerAndPlan(t testing.TB, f *topology.Fabric, options Options) (*Router, *Plan) {
	t.Helper()
	router, err := NewRouter(options)
	if err != nil {
		t.Fatal(err)
	}
	plan, err := router.Plan(f)
	if err != nil {
		t.Fatal(err)
	}
	return router, plan
}

// The shares are means over ten seeds, with the jobs added one at a time.
func TestFittedJobsGetMostOfTheirLinks(t *testing.T) {
	for _, c := range []struct {
		spec           string
		scatter        bool
		ring, allToAll float64
	}{{"rails:8,32,8", false, 0.97, 0.90}, {"rails:8,32,8/cut=20", true, 0.95, 0.75}, {"fattree3:16", false, 0.95, 0.70}} {
		if testing.Short() && !c.scatter {
			continue
		}
		const seeds = 10
		f := generated(t, c.spec, 0)
		router, fresh := routerAndPlan(t, f, Options{})
		var ring, allToAll float64
		for seed := range uint64(seeds) {
			plan, jobs := fresh, scheduled(f, seed, c.scatter)
			for i := range jobs {
				plan = withJobs(t, router, plan, jobs[:i+1])
			}
			r, a := meanShares(plan, jobs)
			ring, allToAll = ring+r/seeds, allToAll+a/seeds
		}
		if ring < c.ring || allToAll < c.allToAll {
			t.Errorf("%s: the shares are %.3f and %.3f", c.spec, ring, allToAll)
		}
	}
}

// paths follows every flow of a job, one by one.
func (r *referee) paths(tables Tables, job Job, ringOnly bool) (paths [][]topology.End, flows []float64) {
	for _, rail := range job.Rails {
		for i, from := range rail {
			for step := 1; step < len(rail) && (step == 1 || !ringOnly); step++ {
				to := rail[(i+step)%len(rail)]
				exits, _ := r.walk(tables, r.leafOf(r.owners[int(from)]), int(to))
				flow := 1.0
				if !ringOnly {
					flow /= float64(len(rail) - 1)
				}
				paths, flows = append(paths, append(exits, r.Port(r.owners[int(to)]).Peer)), append(flows, flow)
			}
		}
	}
	return paths, flows
}

func (r *referee) checkPredictions(t *testing.T, plan *Plan, jobs []Job) {
	t.Helper()
	predictions := plan.Predict(jobs)
	for _, ring := range []bool{true, false} {
		load, used := map[topology.End]float64{}, make([]map[topology.End]bool, len(jobs))
		for j, job := range jobs {
			paths, flows := r.paths(plan.Tables(), job, ring)
			used[j] = map[topology.End]bool{}
			for i, path := range paths {
				for _, exit := range slices.Compact(path) {
					load[exit], used[j][exit] = load[exit]+flows[i], true
				}
			}
		}
		for j, p := range predictions {
			most, got := 1.0, p.Ring
			for exit := range used[j] {
				most = max(most, load[exit])
			}
			if !ring {
				got = p.AllToAll
			}
			if math.Abs(got.Share-1/most) > 1e-5 || got.Share < 1 && math.Abs(load[got.Limit]-most) > 1e-5 || !ring && len(p.Exits) != len(used[j]) {
				t.Fatalf("job %d is predicted %v on %d links, and has %.4f on %d", j, got, len(p.Exits), 1/most, len(used[j]))
			}
		}
	}
}

// The jobs overlap, so a job's own LIDs may be those of a running one too.
func TestAFitKeepsEveryGuaranteeAndMovesNoOtherJob(t *testing.T) {
	for _, c := range []struct {
		spec, engine string
		lmc          uint8
	}{
		{"rails:3,6,2/cut=3", "auto", 0}, {"fattree3:6/cut=4", "auto", 0}, {"fattree3:6", "updn", 1}, {"torus:4,4,1,2", "torus-2QoS", 0},
		{"torus:4,3,2,2", "lash", 0}, {"dragonfly:4,2,2", "auto", 0}, {"random:16,4,2", "nue", 0}, {"random:16,4,2", "dfsssp", 0},
	} {
		t.Run(c.spec+" "+c.engine, func(t *testing.T) {
			f, random := generated(t, c.spec, c.lmc), rand.New(rand.NewPCG(1, 2))
			router, fresh := routerAndPlan(t, f, using(c.engine, "no_fallback"))
			r, servers, plan := newReferee(f), serversOf(f), fresh
			var jobs []Job
			for range 5 {
				job := jobOn(servers, random.Perm(len(servers))[:2+random.IntN(len(servers)/2)])
				jobs = append(jobs, job)
				before, own := plan, slices.Concat(job.Rails...)
				plan = withJobs(t, router, plan, jobs)
				for lid := range r.owners {
					for _, node := range r.switches {
						was, _ := r.walk(before.Tables(), node, lid)
						now, _ := r.walk(plan.Tables(), node, lid)
						if len(now) > len(was) || !slices.Equal(was, now) && !slices.Contains(own, uint16(lid)) {
							t.Fatalf("the route from %d to LID %d was %v, and is %v", node, lid, was, now)
						}
					}
				}
				for _, running := range jobs[:len(jobs)-1] {
					was, _ := r.paths(before.Tables(), running, false)
					if now, _ := r.paths(plan.Tables(), running, false); !slices.EqualFunc(was, now, slices.Equal) {
						t.Fatal("the traffic of a running job has moved")
					}
				}
				r.checkPredictions(t, plan, jobs)
			}
			was, now := r.judge(fresh, fresh.Tables()), r.judge(plan, plan.Tables())
			if now.brokenRequired+now.loops > 0 || now.brokenOther > was.brokenOther || now.hosts.cyclic() || now.all.cyclic() && !was.all.cyclic() || plan.ChangesSLs(fresh) {
				t.Errorf("%d routes are broken and %d loop, or there is a credit loop", now.brokenRequired+now.brokenOther, now.loops)
			}
			if plan == fresh {
				t.Error("nothing was fitted")
			}
			// Another manager finds the same marks, though a job has gone and left room.
			other, _ := routerAndPlan(t, f, using(c.engine))
			if withJobs(t, other, plan, jobs[1:]) != plan {
				t.Error("routes have moved for jobs that were fitted")
			}
		})
	}
}

func TestALostCableCallsForTheJobsThatUsedIt(t *testing.T) {
	whole := generated(t, "rails:4,8,2", 0)
	router, plan := routerAndPlan(t, whole, Options{})
	servers := serversOf(whole)
	jobs := []Job{jobOn(servers, []int{0, 8, 1, 9, 2, 10, 3, 11, 4, 12}), jobOn(servers, []int{16, 24, 17, 25, 18, 26})}
	plan = withJobs(t, router, plan, jobs)
	r, s := newReferee(whole), &saboteur{whole: whole}
	for _, exit := range plan.Predict(jobs)[0].Exits {
		if len(s.out) < 3 && exit.Node == r.leafOf(r.owners[int(servers[0][0])]) && r.isSwitch(whole.Port(exit).Peer.Node) {
			s.out = append(s.out, exit)
		}
	}
	repaired, err := router.Repair(s.fabric(), plan.Tables(), plan)
	if err != nil {
		t.Fatal(err)
	}
	if ring, _ := meanShares(repaired, jobs); ring == 1 {
		t.Fatal("the repair has left nothing to fit")
	}
	if ring, _ := meanShares(withJobs(t, router, repaired, jobs), jobs); ring != 1 {
		t.Errorf("the rings have %.2f, though there are links for all", ring)
	}
}

func TestANewJobUndoesTheFitsOfEndedOnes(t *testing.T) {
	f := generated(t, "rails:4,8,2", 0)
	router, fresh := routerAndPlan(t, f, Options{})
	servers, plan, random := serversOf(f), fresh, rand.New(rand.NewPCG(1, 1))
	for range 10 {
		plan = withJobs(t, router, plan, []Job{jobOn(servers, random.Perm(len(servers))[:16])})
	}
	displaced := differingEntries(fresh.Tables(), plan.Tables())
	// A job within one unit needs no fit.
	for unit := range slices.Chunk(servers, 8) {
		plan = withJobs(t, router, plan, []Job{jobOn(unit, []int{0, 1, 2, 3, 4, 5, 6, 7})})
	}
	if left := differingEntries(fresh.Tables(), plan.Tables()); displaced == 0 || left > 0 {
		t.Errorf("%d of %d entries are still displaced", left, displaced)
	}
}

func TestARebalanceLeavesAJobThatBeginsMeanwhile(t *testing.T) {
	whole := generated(t, "fattree3:8", 0)
	h, r := newHistory(t, whole, Options{}, topology.End{Node: nodeNamed(t, whole, "spine-0-0")}), newReferee(whole)
	h.without()
	proposal, job := h.propose(), jobOn(serversOf(whole), []int{0, 1, 2, 3, 4, 5, 6, 7, 20, 21, 22, 23, 40, 41, 42, 43})
	was, _ := r.paths(h.plan.Tables(), job, false)
	h.jobs = job.Rails
	h.install(proposal)
	if now, _ := r.paths(h.plan.Tables(), job, false); !slices.EqualFunc(was, now, slices.Equal) || !proposal.Outdated() {
		t.Errorf("the job's traffic has moved, or the rebalance would not have moved it; outdated: %t", proposal.Outdated())
	}
}

func TestASlowCableLimitsAJob(t *testing.T) {
	f := generated(t, "fattree2:4", 0)
	job, r := jobOn(serversOf(f), []int{0, 2, 4}), newReferee(f)
	host := r.owners[int(job.Rails[0][1])]
	slow := f.Port(host).Rate
	slow.Lanes /= 4
	f.Connect(host, f.Port(host).Peer, slow)
	job.Rails[0] = append(job.Rails[0], 0, 999) // which no host has
	if got, want := planned(t, f, Options{}).Predict([]Job{job})[0].Ring, (Share{0.25, f.Port(host).Peer}); got != want {
		t.Errorf("the prediction is %v, and not %v", got, want)
	}
}

// BenchmarkFitJob fits a job of 1,024 adapters, and works out the steps and the order of its writes.
func BenchmarkFitJob(b *testing.B) {
	f := generated(b, "fattree3:36", 0)
	servers := serversOf(f)
	router, fresh := routerAndPlan(b, f, Options{})
	inOrder, shuffled := make([]int, len(servers)), rand.New(rand.NewPCG(1, 0)).Perm(len(servers))
	for i := range inOrder {
		inOrder[i] = i
	}
	// Runs of 24 servers, as a scheduler that takes the first free ones leaves them.
	var pieces []int
	for _, piece := range rand.New(rand.NewPCG(1, 0)).Perm(len(servers) / 24) {
		pieces = append(pieces, inOrder[24*piece:24*piece+24]...)
	}
	for _, c := range []struct {
		name    string
		ranks   []int
		running int
	}{{"together", inOrder, 0}, {"pieces", pieces, 0}, {"scattered", shuffled, 0}, {"pieces/full", pieces, 80}, {"scattered/full", shuffled, 80}} {
		b.Run(c.name, func(b *testing.B) {
			plan, job := fresh, jobOn(servers, slices.Sorted(slices.Values(c.ranks[:1024])))
			var jobs []Job
			for ranks := range slices.Chunk(c.ranks[1024:1024+128*c.running], 128) {
				jobs = append(jobs, jobOn(servers, slices.Sorted(slices.Values(ranks))))
			}
			router.jobLoads.Store(nil)
			plan = withJobs(b, router, plan, jobs)
			running := router.jobLoads.Load()
			after := withJobs(b, router, plan, append(slices.Clip(jobs), job)) // the first fit on some cables also measures their distances
			for b.Loop() {
				router.jobLoads.Store(running) // as after the last job was added
				after = withJobs(b, router, plan, append(slices.Clip(jobs), job))
			}
			blocks := 0
			for node, row := range after.Tables() {
				for range row.Differences(plan.Tables()[node]) {
					blocks++
				}
			}
			before, predicted := plan.Predict(append(jobs, job))[len(jobs)], after.Predict(append(jobs, job))[len(jobs)]
			b.ReportMetric(float64(blocks), "blocks")
			b.ReportMetric(before.Ring.Share, "ring-unfitted")
			b.ReportMetric(before.AllToAll.Share, "alltoall-unfitted")
			b.ReportMetric(predicted.Ring.Share, "ring")
			b.ReportMetric(predicted.AllToAll.Share, "alltoall")
		})
	}
}
