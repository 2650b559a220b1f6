package inspect

import (
	"cmp"
	"slices"

	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/internal/text/plain"
)

var gravity = map[string]int{api.Notice: 1, api.Warning: 2, api.Error: 3}

// Fault prepares a fault for the API.
func (f *Fabric) Fault(fault status.Fault) api.Fault {
	severity := api.Warning
	if fault.Severity >= subnet.Error {
		severity = api.Error
	}
	return api.Fault{
		Kind: fault.Kind, Severity: severity, GUID: api.GUID(fault.GUID), Port: fault.Port,
		Message: plain.Text(f.Names.Rename(fault.Message)), Since: fault.Since,
	}
}

// Faults lists the standing faults and the cables that have gone, the gravest first.
func (f *Fabric) Faults() []api.Fault {
	faults := []api.Fault{}
	for _, fault := range f.Status.Faults() {
		faults = append(faults, f.Fault(fault))
	}
	faults = append(faults, f.missingFaults()...)
	slices.SortStableFunc(faults, func(a, b api.Fault) int { return cmp.Compare(gravity[b.Severity], gravity[a.Severity]) })
	return faults
}

// Sweeps lists the recent sweeps, the oldest first.
func (f *Fabric) Sweeps() []api.Sweep {
	sweeps := []api.Sweep{}
	for _, s := range f.Status.Sweeps() {
		sweeps = append(sweeps, f.sweep(s))
	}
	return sweeps
}

func (f *Fabric) sweep(s status.Sweep) api.Sweep {
	counts, total := s.Usage.SMPs()
	out := api.Sweep{
		Number: s.Number, Kind: s.Kind, Cause: plain.Text(f.Names.Rename(s.Cause)), Start: s.Start, Seconds: s.Usage.Span.Seconds(), Up: s.Up,
		Phases: []api.Phase{}, SMPs: total, ByAttribute: counts, Retries: s.Usage.Retries, BlocksChanged: s.Blocks,
	}
	for _, phase := range s.Phases {
		out.Phases = append(out.Phases, api.Phase{Name: phase.Name, Seconds: phase.Took.Seconds()})
	}
	return out
}
