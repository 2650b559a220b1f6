package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// The settings say what plays the fabric.
const (
	onIbsim    = "ibsim"
	onEmbedded = "weft sim"
	withDelay  = "weft sim with delay"
)

// A trial is one fabric under one engine of weft, and under one of OpenSM for comparison.
type trial struct {
	fabric, setting string
	// engine may end in a number of VLs, as in "auto+8". rival is OpenSM's engine, and may be
	// followed by its flags.
	engine, rival string
	cases         []string
}

func (t trial) subjects() (ours, theirs subject) {
	ours = subject{Fabric: t.fabric, Setting: t.setting, Program: "weft " + t.engine}
	if filepath.IsAbs(t.fabric) {
		ours.Fabric = filepath.Base(t.fabric)
	}
	if theirs = ours; t.rival != "" {
		theirs.Program = "OpenSM " + t.rival
	}
	return ours, theirs
}

func (t trial) String() string {
	ours, theirs := t.subjects()
	if t.rival == "" {
		return fmt.Sprintf("%s on %s, %s", ours.Fabric, t.setting, ours.Program)
	}
	return fmt.Sprintf("%s on %s, %s beside %s", ours.Fabric, t.setting, ours.Program, theirs.Program)
}

// liveCases are those that need a running manager.
func (t trial) liveCases() []string {
	return slices.DeleteFunc(slices.Clone(t.cases), func(name string) bool { return name == casePlan || name == caseCores })
}

func (t trial) weftFlags() []string {
	name, vls, given := strings.Cut(t.engine, "+")
	if given {
		return []string{"-R", name, "--routing-vls", vls}
	}
	return []string{"-R", name}
}

func on(fabric, engine, rival, cases string) trial {
	return trial{fabric, onIbsim, engine, rival, strings.Fields(cases)}
}

const (
	basics = "plan route up quality"
	// speed is for the fabrics on which routing takes longest.
	speed      = "plan cores route"
	everything = basics + " cores early-repair join sa sweep audit idle ports repair restart faults"
	// largest leaves out quality, which would read 3 million blocks back.
	largest = "plan route up join sweep idle repair restart faults"
)

// Trials on one fabric share a run of OpenSM if the first of them has all the cases.
var quickTrials = slices.Concat([]trial{
	on("fattree3:12", "auto", "ftree", basics+" join sa sweep repair restart faults"),
	on("fattree3:24", "auto", "ftree", basics+" join sa sweep audit idle repair restart"),
	on("fattree3:12", "auto", "ftree", caseTenants),
	on("fattree3:24", "auto", "ftree -a "+rootsFile, "route repair"),
	on("fattree3:24", "auto", "ftree -A", "route repair"),
	on("fattree3:12", "minhop", "minhop", "route quality"),
	on("fattree3:24", "minhop", "minhop", "route quality"),
	on("fattree3:12", "updn", "updn", "route quality"),
	on("fattree3:24", "updn", "updn", "route quality"),
	on("fattree3:24/cut=70", "auto", "updn", basics),
	// On a badly damaged tree OpenSM may leave some hosts without routes, which the quality case refuses.
	on("fattree3:12/cut=150", "auto", "updn -a "+rootsFile, "plan route"),
	on("fattree3:24/cut=1000", "auto", "updn -a "+rootsFile, "plan route"),
},
	offTheTree("dfsssp", "dragonfly:4,2,2", "dragonfly:8,2,2", "dragonflyplus:5,4", "dragonflyplus:9,8", "random:16,4,2", "random:64,8,4"),
	offTheTree("lash", "torus:5,5,1,2", "torus:5,5,5,2"),
	[]trial{
		on("torus:5,5,5,2/cut=3", "auto", "nue", basics),
		on("dragonfly:8,2,2", "auto", "nue", "repair"),
		on("dragonfly:12,6,6", "auto", "", speed),
		on("dragonflyplus:24,16", "auto", "", speed),
		on("random:1000,16,8", "auto", "", speed),
		on("random:1000,16,8", "dfsssp", "", casePlan),
		on("torus:12,12,12,4", "auto", "", speed),
		on("torus:12,12,12,4/cut=20", "auto", "", speed),
		on("fattree3:36/cut=4000", "auto", "", speed),
		on("fattree3:36", "auto", "", speed+" early-repair"),
	},
	embeddedTrials("fattree3:12"))

// OpenSM's runs on the largest fabrics come last, so that stopping early loses least.
var fullTrials = slices.Concat([]trial{
	on("fattree3:36", "auto", "ftree", basics+" sa sweep repair"),
	on("fattree3:36", "auto", "ftree", caseTenants),
	on("fattree3:36", "auto", "", casePorts),
	{"fattree3:36", onEmbedded, "auto", "", []string{casePorts}},
	{"fattree3:24", onEmbedded, "auto", "", []string{caseVPorts, "idle", "repair", "restart"}},
	on("fattree3:36", "auto", "ftree -a "+rootsFile, "route repair"),
	on("fattree3:36/cut=4000", "auto", "updn -a "+rootsFile, "plan route"),
	on("fattree3:36", "minhop", "minhop", "route"),
	on("fattree3:36", "updn", "updn", "route"),
	on("fattree3:56/cut=900", "auto", "", largest),
	on("fattree3:56", "auto", "", largest),
	{"fattree3:56/cut=900", onEmbedded, "auto", "", []string{caseJoin, caseBusySA}},
	{"fattree3:56", onEmbedded, "auto", "", []string{caseJoin, caseBusySA}},
},
	embeddedTrials("fattree3:24"),
	offTheTree("dfsssp", "torus:8,8,8,4", "random:256,12,8", "dragonfly:12,6,6", "dragonflyplus:24,16"),
	[]trial{on("fattree3:56", "auto", "ftree", "route up")})

// offTheTree sets weft on one VL beside nue, and on eight beside an engine that uses several.
func offTheTree(withVLs string, fabrics ...string) (trials []trial) {
	for _, fabric := range fabrics {
		trials = append(trials, on(fabric, "auto", "nue", basics), on(fabric, "auto+8", withVLs, basics))
	}
	return trials
}

// embeddedTrials gives OpenSM two windows under delay: a wide one may overrun the switches' queues.
func embeddedTrials(fabric string) []trial {
	return []trial{
		{fabric, onEmbedded, "auto", "", []string{caseJoin, caseBusySA}},
		{fabric, withDelay, "auto", "ftree -n 4", []string{caseDelay}},
		{fabric, withDelay, "auto", "ftree -n 64", []string{caseDelay}},
	}
}

// trials returns those that the flags ask for.
func (o *options) trials() ([]trial, error) {
	for _, name := range o.cases {
		if !slices.Contains(caseNames(), name) {
			return nil, fmt.Errorf("unknown case %q; the cases are %s", name, strings.Join(caseNames(), ", "))
		}
	}
	if min(o.repeats, o.cuts, o.faults) < 1 || o.idle <= 0 {
		return nil, errors.New("--repeats, --cuts, --faults and --idle must be positive")
	}
	trials := slices.Clone(quickTrials)
	if o.full {
		trials = append(trials, fullTrials...)
	}
	if o.fabrics != nil {
		trials = o.customTrials()
	}
	for i, t := range trials {
		trials[i].cases = slices.DeleteFunc(slices.Clone(t.cases), func(name string) bool {
			return o.cases != nil && !slices.Contains(o.cases, name)
		})
	}
	trials = slices.DeleteFunc(trials, func(t trial) bool {
		return len(t.cases) == 0 || o.fabrics == nil && o.engines != nil && !slices.Contains(o.engines, t.engine)
	})
	if len(trials) == 0 {
		return nil, errors.New("no trial has those cases and engines; name a --fabric to make one")
	}
	return trials, nil
}

func (o *options) customTrials() (trials []trial) {
	engines, cases := o.engines, everything+" "+caseTenants
	if engines == nil {
		engines = []string{"auto"}
	}
	if o.cases == nil {
		cases = basics
	}
	for _, fabric := range o.fabrics {
		for _, pair := range engines {
			engine, rival, given := strings.Cut(pair, "/")
			if !given {
				// minhop is OpenSM's default.
				rival = strings.Replace(strings.Split(engine, "+")[0], "auto", "minhop", 1)
			}
			if slices.Contains(o.cases, caseVPorts) { // which ibsim lacks
				trials = append(trials, trial{fabric, onEmbedded, engine, "", o.cases})
				continue
			}
			trials = append(trials, on(fabric, engine, rival, cases))
			if o.cases != nil {
				trials = append(trials, trial{fabric, withDelay, engine, rival, []string{caseDelay}})
			}
			if slices.Contains(o.cases, caseBusySA) {
				trials = append(trials, trial{fabric, onEmbedded, engine, "", []string{caseJoin, caseBusySA}})
			}
		}
	}
	return trials
}
