// Command benchmarks times weft beside OpenSM on simulated fabrics. See docs/benchmarks.md.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft-sm/weft/internal/testkit/lab"
	"github.com/weft-sm/weft/internal/text/exit"
)

type options struct {
	weft, baseline, out       string
	full, list, alone, resume bool
	cases, fabrics, engines   []string
	repeats, cuts, faults     int
	budget, idle              time.Duration
}

func main() {
	log.SetFlags(log.Ltime)
	if err := newCommand().Execute(); err != nil {
		os.Exit(exit.Status(err))
	}
}

func newCommand() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use: "benchmarks", Short: "Time weft beside OpenSM on simulated fabrics", Args: cobra.NoArgs, SilenceUsage: true,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return exit.BadInput(err) })
	f := cmd.Flags()
	f.StringVar(&o.weft, "weft", "bin/weft", "the `BINARY` to measure")
	f.StringVar(&o.baseline, "baseline", "", "another weft `BINARY` to compare with")
	f.StringVar(&o.out, "out", "results", "the `FOLDER` for the table, JSON and plot")
	f.BoolVar(&o.full, "full", false, "add the largest fabrics")
	f.BoolVar(&o.list, "list", false, "print the trials and stop")
	f.BoolVar(&o.alone, "no-opensm", false, "measure weft alone")
	f.BoolVar(&o.resume, "append", false, "keep the figures already in the folder, except those measured again")
	f.StringSliceVar(&o.cases, "cases", nil, "only these `CASES`: "+strings.Join(caseNames(), ", "))
	f.StringArrayVar(&o.fabrics, "fabric", nil, "this spec or `FILE` in place of the usual fabrics; may be repeated")
	f.StringSliceVar(&o.engines, "engines", nil, "these `ENGINES`, each as WEFT[+VLS][/OPENSM], such as auto+8/dfsssp")
	f.IntVar(&o.repeats, "repeats", 3, "runs of each program")
	f.DurationVar(&o.budget, "budget", 15*time.Second, "start no further repeat of a run or a cut after this long")
	f.IntVar(&o.cuts, "cuts", 3, "cables to pull in the repair case")
	f.IntVar(&o.faults, "faults", 500, "cables to pull or restore in the faults case")
	f.DurationVar(&o.idle, "idle", 20*time.Second, "how long to watch an idle manager")
	return cmd
}

func (o *options) run(cmd *cobra.Command) error {
	trials, err := o.trials()
	if err != nil {
		return exit.BadInput(err)
	}
	if o.list {
		for _, t := range trials {
			fmt.Fprintf(cmd.OutOrStdout(), "%s: %s\n", t, strings.Join(t.cases, " "))
		}
		return nil
	}
	if o.weft, err = filepath.Abs(o.weft); err != nil {
		return err
	}
	if o.baseline != "" {
		if o.baseline, err = filepath.Abs(o.baseline); err != nil {
			return err
		}
	}
	b := &bench{options: o, results: newResults(), done: map[subject][]string{}}
	if o.resume {
		if err := b.results.load(o.out); err != nil {
			return err
		}
	}
	var failures []error
	for i, t := range trials {
		log.Printf("[%d/%d] %s", i+1, len(trials), t)
		if err := b.run(t); err != nil {
			log.Print(err)
			failures = append(failures, fmt.Errorf("%s failed", t))
		}
	}
	fmt.Fprint(cmd.OutOrStdout(), b.results.table())
	return errors.Join(append(failures, b.results.save(o.out))...)
}

// A bench runs trials.
type bench struct {
	*options
	results *results
	// done holds the cases that have been run, so that trials share a run of OpenSM.
	done map[subject][]string
}

func (b *bench) run(t trial) error {
	f, err := loadFabric(t.fabric)
	if err != nil {
		return err
	}
	defer f.remove()
	ours, theirs := t.subjects()
	b.results.introduce(ours, theirs.Program, f.hosts)
	err = b.runWeft(b.options, t, f, ours)
	if b.baseline != "" {
		o, other := *b.options, ours
		o.weft, other.Program = b.baseline, baselinePrefix+t.engine
		b.results.introduce(ours, other.Program, f.hosts)
		err = errors.Join(err, b.runWeft(&o, t, f, other))
	}
	if t.rival == "" || b.alone || len(t.liveCases()) == 0 {
		return err
	}
	if missing := lab.Missing("opensm", "ibsim", "ibsim-run"); missing != nil {
		log.Printf("  no comparison without %s", strings.Join(missing, " and "))
		return err
	}
	return errors.Join(err, b.sessions(b.options, t, f, theirs))
}

func (b *bench) runWeft(o *options, t trial, f *fabric, s subject) (err error) {
	if slices.Contains(t.cases, casePlan) || slices.Contains(t.cases, caseCores) {
		err = b.repeat(s, func(r *entry, _ bool) error { return o.routeOffline(t, f, r) })
	}
	if t.setting == onIbsim && lab.Missing("ibsim") != nil {
		log.Print("  ibsim is not installed, so nothing is measured on it")
		return err
	}
	return errors.Join(err, b.sessions(o, t, f, s))
}

func (b *bench) sessions(o *options, t trial, f *fabric, s subject) error {
	cases := t.liveCases()
	if !slices.ContainsFunc(cases, func(name string) bool { return !slices.Contains(b.done[s], name) }) {
		return nil
	}
	b.done[s] = append(b.done[s], cases...)
	return b.repeat(s, func(r *entry, first bool) error {
		return (&session{options: o, trial: t, fabric: f, record: r}).run(cases, first)
	})
}

// repeat runs a measurement several times, and saves the results after each.
func (b *bench) repeat(s subject, measure func(r *entry, first bool) error) error {
	for i, start := 0, time.Now(); i < b.repeats && (i == 0 || time.Since(start) < b.budget); i++ {
		log.Printf("  %s, run %d of up to %d", s.Program, i+1, b.repeats)
		err := measure(b.results.open(s), i == 0)
		if err != nil {
			b.results.open(s).note("failed: %s", strings.SplitN(err.Error(), "\n", 2)[0])
		}
		if err := cmp.Or(err, b.results.save(b.out)); err != nil {
			return err
		}
	}
	return nil
}
