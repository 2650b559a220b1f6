// Package offline routes a topology without a fabric, and reports what came of it.
package offline

import (
	"bufio"
	"errors"
	"math/bits"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/operator/saved"
	"github.com/weft-sm/weft/internal/policy/routefiles"
	"github.com/weft-sm/weft/internal/text/exit"
	"github.com/weft-sm/weft/routing"
)

// A Job is what the user asked for.
type Job struct {
	// Topology is a file or a spec.
	Topology string
	Options  routing.Options
	LMC      uint8
	// Fail names the cables and switches to take out.
	Fail []string
	// Judge names dumps of tables to judge in place of routing.
	Judge []string
	// Jobs names a file of jobs to fit the routes to, and NameMap a node-name map for their servers.
	Jobs, NameMap string
	// DumpLFTs is a file, and DumpDir a directory, to write to.
	DumpLFTs, DumpDir string

	// gaps names what the dumps lack.
	gaps, warnings []string
}

// Run does the job. Tables that are bad make a report, not an error.
func (j Job) Run() (*Report, error) {
	whole, installed, err := j.prepare()
	if err != nil {
		return nil, exit.BadInput(err)
	}
	f, err := damage(whole, j.Fail)
	if err != nil {
		return nil, exit.BadInput(err)
	}
	var running *workload
	if j.Jobs != "" {
		if running, err = readJobs(j.Jobs, j.NameMap, whole); err != nil {
			return nil, exit.BadInput(err)
		}
	}
	// What the parser left behind is no part of routing.
	runtime.GC()
	report, plan, err := Route(f, j.Options)
	if err != nil {
		return nil, err
	}
	if report.Warnings = append(report.Warnings, j.warnings...); report.UnjudgedRoutes > 0 {
		report.Warnings = append(report.Warnings, j.gaps...)
	}
	if installed != nil {
		if report.Saved, err = Judge(whole, installed); err != nil {
			return nil, err
		}
	}
	if running != nil && report.refusal == nil {
		if report.Fit, plan, err = running.fit(j.Options, plan); err != nil {
			return nil, err
		}
	}
	if err := j.dump(f, plan); err != nil {
		return nil, err
	}
	if len(j.Fail) > 0 {
		report.HostsCutOff = countHosts(whole) - report.Hosts
		if len(j.Judge) == 0 {
			report.Repair, err = tryRepair(j.Options, whole, f, installed)
		}
	}
	return report, err
}

// Route makes and judges fresh routes for a fabric that has LIDs.
func Route(f *topology.Fabric, options routing.Options) (*Report, *routing.Plan, error) {
	start := time.Now()
	router, err := routing.NewRouter(options)
	if err != nil {
		return nil, nil, exit.BadInput(err)
	}
	plan, err := router.Plan(f)
	if err != nil {
		return nil, nil, err
	}
	tables := plan.Tables()
	routed := time.Now()
	verdict := plan.Verify(tables)
	report := &Report{RoutingSeconds: routed.Sub(start).Seconds(), VerifySeconds: time.Since(routed).Seconds()}
	return report, plan, report.describe(f, plan, verdict)
}

// prepare loads the fabric. A saved one that was routed keeps its LIDs, and brings its tables.
func (j *Job) prepare() (*topology.Fabric, routing.Tables, error) {
	read, err := saved.Load(j.Topology)
	if err != nil {
		return nil, nil, err
	}
	if tables := read.Tables(); tables != nil && len(j.Judge) == 0 && j.LMC == 0 && Addressed(read.Cables) {
		return read.Cables, tables, nil
	}
	f, err := j.address(read.Cables)
	return f, nil, err
}

// address gives a fabric LIDs. Those in a file may be missing or clash, so they are
// kept only for saved tables that do not say whose LIDs they hold.
func (j *Job) address(f *topology.Fabric) (_ *topology.Fabric, err error) {
	if len(j.Judge) > 0 {
		if j.Options.Saved, j.gaps, err = routefiles.ReadPartialTables(f, j.Judge...); err != nil {
			return nil, err
		}
		if len(j.Options.Saved.Owners) == 0 && !hasLIDs(f) {
			j.warnings = append(j.warnings, "neither the tables nor the topology say which port has which LID; taking those that weft would give")
		}
		j.Options.Engines, j.LMC = []string{"file", "no_fallback"}, max(j.LMC, savedLMC(j.Options.Saved))
	}
	if s := j.Options.Saved; len(s.Tables)+len(s.Hops) > 0 && len(s.Owners) == 0 && hasLIDs(f) {
		return f, nil
	}
	return f, f.AssignLIDs(j.LMC)
}

func savedLMC(routes routing.SavedRoutes) uint8 {
	lids, most := map[uint64]uint{}, uint(1)
	for _, guid := range routes.Owners {
		lids[guid]++
		most = max(most, lids[guid])
	}
	return uint8(bits.Len(most - 1))
}

func hasLIDs(f *topology.Fabric) bool {
	return slices.ContainsFunc(f.Nodes, func(node topology.Node) bool {
		return slices.ContainsFunc(node.Ports, func(port topology.Port) bool { return port.LID != 0 })
	})
}

func (j *Job) dump(f *topology.Fabric, plan *routing.Plan) error {
	if j.DumpDir != "" {
		if err := os.MkdirAll(j.DumpDir, 0o755); err != nil {
			return err
		}
		if _, err := routefiles.WriteDumps(j.DumpDir, f, plan.Tables(), plan, func(*bufio.Writer) {}); err != nil {
			return err
		}
	}
	if j.DumpLFTs == "" {
		return nil
	}
	file, err := os.Create(j.DumpLFTs)
	if err != nil {
		return err
	}
	return errors.Join(routefiles.WriteTables(file, f, plan.Tables()), file.Close())
}

// tryRepair does what a running daemon would do when the fabric is damaged.
// Without installed tables it has fresh ones.
func tryRepair(options routing.Options, whole, damaged *topology.Fabric, installed routing.Tables) (*Repair, error) {
	router, err := routing.NewRouter(options)
	if err != nil {
		return nil, err
	}
	var before *routing.Plan
	if installed == nil {
		if before, err = router.Plan(whole); err != nil {
			return nil, err
		}
		installed = before.Tables()
	}
	after, err := router.Repair(damaged, installed, before)
	if err != nil && before == nil { // as the daemon does with tables that it cannot keep
		after, err = router.Plan(damaged)
	}
	if err != nil {
		return nil, err
	}
	quality, err := after.Measure(after.Tables())
	repair := &Repair{MaxLinkLoad: quality.MaxLinkLoad, Bisection: round(quality.Bisection)}
	for node, row := range after.Tables() {
		for lid := range min(row.Blocks(), installed[node].Blocks()) * mad.LFTBlockSize {
			if row.Port(lid) != installed[node].Port(lid) {
				repair.EntriesChanged++
			}
		}
	}
	return repair, err
}
