package actors

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/weft-sm/weft/internal/policy/routefiles"
	"github.com/weft-sm/weft/internal/sm/discovery"
	"github.com/weft-sm/weft/internal/sm/sweep"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/messages"
)

// This file is what the sweeper tells operators, and the other actors, about its sweeps.

// isVerbose reports whether a sweep's phases are logged.
func isVerbose(s *sweep.Sweep) bool {
	return s.First || s.Scope.All >= discovery.Everything && len(s.Waiters) > 0
}

func (w *sweeper) beginPhase(s *sweep.Sweep) {
	if s.Phase == sweep.Report {
		return // its time counts towards the phase before it
	}
	w.status.BeginPhase(s.Phase.String())
	if isVerbose(s) {
		w.log.Info("phase: " + s.Phase.String())
	}
}

func (w *sweeper) ended(o *sweep.Outcome) {
	up, blocks := o.Err == nil, w.term.Written
	changed := o.Found.Cabling || len(o.Found.Lost) > 0 || blocks+w.term.Ports > 0
	newsworthy := o.Master && (changed || isVerbose(&o.Sweep) || w.status.State().Up != up)
	if newsworthy && up {
		w.log.Info("SUBNET UP")
	} else if newsworthy {
		w.log.Warn(o.Err.Error())
	}
	w.status.Update(func(s *status.State) { s.Up, s.Routed = up, o.Master && w.latest.Routed && !w.latest.Isolated() })
	record := w.status.EndSweep(o.Kind(), blocks)
	if !o.Trapped.IsZero() && blocks > 0 {
		w.metrics.Repaired(time.Since(o.Trapped))
	}
	if newsworthy {
		w.logSweep(&record)
	}
	if o.Installed.Done && (o.Planned.Fresh || o.Installed.Finished && o.Purpose == sweep.Balance) {
		w.writeHostOrder(o.Policy.Config.DumpDirectory())
	}
	if o.Master && !o.Policy.Config.Once {
		w.announce(messages.SweepEnded{Subnet: w.latest})
		w.settleRecords(o)
	}
	w.rememberLinks()
}

// reportForgotten follows the end of a term. last is the sweep that ended it, or nil.
func (w *sweeper) reportForgotten(last *sweep.Outcome) {
	var faults []subnet.Fault
	switch {
	case last != nil && last.Master:
		return // the one sweep of --once
	case last == nil:
	case errors.Is(last.Err, sweep.ErrNotMaster):
		w.log.Info(last.Err.Error())
	case errors.Is(last.Err, sweep.ErrUnheard):
		faults = []subnet.Fault{{Kind: "unresponsive", Severity: subnet.Incomplete, Message: last.Err.Error()}}
	case errors.Is(last.Err, discovery.ErrLocalPort):
		faults = []subnet.Fault{{Kind: "local_port", Severity: subnet.Incomplete, Message: last.Err.Error()}}
	}
	w.status.Update(func(s *status.State) { s.Up, s.Routed, s.Phase = false, false, "" })
	w.status.SetFaults("sweep", faults)
	w.status.SetFaults("balance", nil)
	w.status.SetFaults("virtual ports", nil)
}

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
	w.log.Info(fmt.Sprintf("%s sweep of %d switches and %d adapters and routers took %v",
		record.Kind, switches, others, record.Usage.Span.Round(10*time.Microsecond)),
		zap.String("cause", record.Cause), zap.String("phases", strings.Join(phases, ", ")),
		zap.Any("smps", smps), zap.Int("lft_blocks", record.Blocks))
}

// writeHostOrder saves the order of the hosts in a fresh fat-tree plan, for job placement.
func (w *sweeper) writeHostOrder(directory string) {
	net := w.latest
	w.supervisor.executor.Go(func() {
		err := routefiles.WriteHostOrder(directory, net.Plan, func(at subnet.End) (uint16, string) {
			return net.Port(at).LID, net.Nodes[at.Node].Description
		})
		if err != nil {
			w.log.Warn("the host order cannot be written", zap.Error(err))
		}
	})
}
