package actors

import (
	"fmt"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/weft-sm/weft/internal/policy/routefiles"
	"github.com/weft-sm/weft/internal/sm/sweep"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/status"
)

// This file is what the sweeper leaves behind a sweep: its summary, the host order and a survey.

func (w *sweeper) logSweep(record *status.Sweep) {
	var switches, others int
	for _, n := range w.term.Net().Nodes {
		if n != nil && n.IsSwitch() {
			switches++
		} else if n != nil {
			others++
		}
	}
	phases := make([]string, len(record.Phases))
	for i, p := range record.Phases {
		phases[i] = fmt.Sprintf("%s %v", p.Name, p.Took.Round(10*time.Microsecond))
	}
	_, smps := record.Usage.SMPs()
	w.Log.Info(fmt.Sprintf("%s sweep of %d switches and %d adapters and routers took %v",
		record.Kind, switches, others, record.Usage.Span.Round(10*time.Microsecond)),
		zap.String("cause", record.Cause), zap.String("phases", strings.Join(phases, ", ")),
		zap.Any("smps", smps), zap.Int("lft_blocks", record.Blocks))
}

// writeHostOrder saves the order of the hosts in a fresh fat-tree plan, for job placement.
func (w *sweeper) writeHostOrder() {
	net, p := w.Status.Subnet(), w.Status.Policy()
	w.background.Go(func() {
		if err := routefiles.WriteHostOrder(p.Config.DumpDirectory(), net.Topology(), net.Plan); err != nil {
			w.Log.Warn("the host order cannot be written", zap.Error(err))
		}
	})
}

// surveyed carries the result of a survey of a term's routes.
type surveyed struct {
	term   *sweep.Term
	faults []subnet.Fault
}

// survey has the installed routes examined in the background, one plan at a time.
func (w *sweeper) survey() {
	examine := w.term.Survey()
	if w.surveying || examine == nil {
		return
	}
	w.surveying, w.surveyDue = true, false
	result := surveyed{term: w.term}
	w.offload(func() { result.faults = examine() }, &result)
}

func (w *sweeper) surveyEnded(m *surveyed) {
	if w.surveying = false; m.term == w.term {
		w.Status.SetFaults("balance", m.faults)
	}
	if w.surveyDue && w.term != nil && w.task == nil {
		w.survey()
	}
}
