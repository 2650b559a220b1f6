// Package audit reads a fabric with Gets alone, beside any subnet manager, and says what is wrong with
// it and what weft would change.
package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/operator/saved"
	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/policy/mkeys"
	"github.com/weft-sm/weft/internal/sm/discovery"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/text/plain"
)

// Options say what to hold the fabric against.
type Options struct {
	// Policy gives weft's routing options, the names of nodes, and the pace.
	Policy *policy.Policy
	// State has the M_Keys that ports may hold, and is only read. MKey, if not 0, is tried before them.
	State *statedir.Dir
	MKey  uint64
	// Window is the most requests that are unanswered at a time. Zero is DefaultWindow.
	Window int
	// Rehearse, if not nil, has a takeover predicted.
	Rehearse Rehearsal
	// AllTables also reads the tables that are only of use in a saved fabric.
	AllTables bool
}

// checks each look at what has been read, and may read more. A new kind of finding needs only one of these.
var checks = []func(*auditor){
	(*auditor).checkNodes, (*auditor).checkAddresses, (*auditor).checkLinks, (*auditor).checkRoutes, (*auditor).checkManagers,
	(*auditor).checkPartitions, (*auditor).checkCounters, (*auditor).checkFeatures, (*auditor).previewTakeover,
}

// An auditor is one audit in progress.
type auditor struct {
	Options
	*reading
	ctx    context.Context
	report Report
}

// Run audits the fabric at a port, and closes the port.
func Run(ctx context.Context, port hw.Transport, o Options) (*Report, *saved.Fabric, error) {
	a, err := begin(ctx, port, o)
	defer a.wire.close()
	if err != nil {
		return nil, nil, err
	}
	for _, check := range checks {
		check(a)
	}
	if o.AllTables {
		a.readOtherTables()
	}
	return a.finish(), a.copy, a.wire.err
}

// Preview is Run for the takeover alone, with the findings that bear on it.
func Preview(ctx context.Context, port hw.Transport, o Options) (api.TakeoverPreview, error) {
	a, err := begin(ctx, port, o)
	defer a.wire.close()
	if err != nil {
		return api.TakeoverPreview{}, err
	}
	a.checkManagers()
	a.checkFeatures()
	a.previewTakeover()
	report := a.finish()
	return api.TakeoverPreview{OK: report.OK, Findings: report.Findings, Takeover: report.Takeover}, a.wire.err
}

func begin(ctx context.Context, port hw.Transport, o Options) (*auditor, error) {
	a := &auditor{Options: o, ctx: ctx, reading: &reading{wire: newWire(ctx, port, o), ccKey: o.Policy.Config.Congestion.Key}}
	a.report.Began, a.report.Port = time.Now(), plain.Text(port.LocalPort().Name)
	err := a.read(o.keys(port.LocalPort().GUID), o.Policy.Config.FDR10 != config.LeaveFDR10)
	if errors.Is(err, discovery.ErrLocalPort) {
		err = fmt.Errorf("%w; if the fabric has an M_Key, give it with --m_key or -F", err)
	}
	return a, cmp.Or(a.wire.err, err)
}

func (o *Options) keys(local uint64) discovery.Keys {
	history, _ := mkeys.Load(o.State.ReadOnly()) // a key that is missed shows as a port that does not answer
	scheme := o.Policy.Config.MKeys()
	history.Note(scheme)
	scheme.Key = cmp.Or(o.MKey, scheme.Key)
	history.Use(scheme, o.Policy.Config.MKeyLookup)
	return discovery.Keys{History: history, Local: local}
}

var gravity = []string{api.Error, api.Warning, api.Notice}

func (a *auditor) finish() *Report {
	r := &a.report
	r.Seconds, r.Requests = time.Since(r.Began).Seconds(), a.wire.sent
	r.Findings = append([]api.AuditFinding{}, r.Findings...)
	slices.SortStableFunc(r.Findings, func(a, b api.AuditFinding) int {
		return cmp.Compare(slices.Index(gravity, a.Severity), slices.Index(gravity, b.Severity))
	})
	r.OK = Verdict(r.Findings) == nil
	return r
}

// find reports something about the whole fabric.
func (a *auditor) find(severity, kind, format string, args ...any) {
	a.report.Findings = append(a.report.Findings, api.AuditFinding{Severity: severity, Kind: kind, Message: plain.Text(fmt.Sprintf(format, args...))})
}

// A finder adds a place to a finding.
type finder func(at subnet.End, format string, args ...any)

// finder returns one for a finding, which is reported once it has a place.
func (a *auditor) finder(severity, kind, message string) finder {
	index := -1
	return func(at subnet.End, format string, args ...any) {
		if index < 0 {
			index = len(a.report.Findings)
			a.find(severity, kind, "%s", message)
		}
		f := &a.report.Findings[index]
		f.Places = append(f.Places, api.Place{Port: a.portAt(at), Detail: plain.Text(a.Policy.NodeNames.Rename(fmt.Sprintf(format, args...)))})
	}
}

func (a *auditor) portAt(e subnet.End) api.Port {
	n := a.net.Nodes[e.Node]
	return api.Port{Node: api.Node{Name: plain.Text(a.Policy.NodeNames.Name(n.Info.GUID(), n.Description)), GUID: api.GUID(n.Info.GUID())}, Port: e.Port}
}
