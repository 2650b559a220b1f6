package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/operator/export"
	"github.com/weft-sm/weft/internal/operator/inspect"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/internal/telemetry/version"
	"github.com/weft-sm/weft/internal/text/exit"
	"github.com/weft-sm/weft/internal/text/plain"
)

// longestWait is how long a request for events stays open while there are none.
const longestWait = 20 * time.Second

var errNoFabric = errors.New("the fabric has not been discovered yet")

func (s *Server) needTables() error {
	if state := s.Status.State().SM; state != mad.SMMaster {
		return fmt.Errorf("this manager is %v; only the master knows the tables", state)
	}
	return nil
}

// queries are the routes that change nothing. Only the socket has those whose cost a client could drive up.
func (s *Server) queries() []route {
	return []route{
		query("status?limit:int", "The manager's state and the standing faults, at most limit of each kind", s.status),
		query("events?after:int&last:int&wait:bool", "Recent history", s.events).awaiting(s.awaitEvents),
		query("sweeps", "The recent sweeps", func(context.Context, url.Values) ([]api.Sweep, error) { return s.fabric().Sweeps(), nil }),
		query("config", "The options in force, with keys hidden", s.dumpConfig),
		query("mailboxes", "The actors' load", func(context.Context, url.Values) (api.Mailboxes, error) { return s.fabric().Mailboxes(s.Metrics), nil }),
		query("search?text", "The nodes that a text names", about(s, func(f *inspect.Fabric, q url.Values) ([]api.Match, error) { return f.Search(q.Get("text")), nil })),
		query("node?node", "A node and its ports", about(s, node)),
		query("portstatus?type", "Ports by state and rate", about(s, func(f *inspect.Fabric, q url.Values) (api.PortStatus, error) {
			return f.PortStatus(cmp.Or(q.Get("type"), "all"))
		})),
		query("switchbalance?switch&verbose:bool", "The switches whose ports carry unequal numbers of LIDs", aboutTables(s, func(f *inspect.Fabric, q url.Values) ([]api.SwitchBalance, error) {
			return f.SwitchBalance(q.Get("switch"), isOn(q, "verbose"))
		})),
		query("lidbalance?switch", "The switches that spread a port's LIDs unevenly", aboutTables(s, func(f *inspect.Fabric, q url.Values) ([]api.LIDImbalance, error) {
			return f.LIDBalance(q.Get("switch"))
		})),
		query("trace?from&to", "The way between two end ports", aboutTables(s, func(f *inspect.Fabric, q url.Values) (api.Trace, error) {
			return f.Trace(s.SA, q.Get("from"), q.Get("to"))
		})),
		query("map", "The switches in rows", about(s, func(f *inspect.Fabric, _ url.Values) (api.Map, error) { return f.Map(&s.loads), nil })),
		query("groups", "The multicast groups", aboutTables(s, func(f *inspect.Fabric, _ url.Values) ([]api.Group, error) { return f.Groups(s.SA.Groups().List()), nil })),
		query("partitions?partition", "The partitions, or the members of one", aboutTables(s, func(f *inspect.Fabric, q url.Values) ([]api.Partition, error) {
			return f.Partitions(q.Get("partition"))
		})),
		query("topology?format", "The cabling, as a file", about(s, topology)),
		query("perfmgr", "The links that err, are congested or run below their rate", s.perfmgr),
		query("counters?node&errors:bool", "Port counters", s.counters),
		query("portguids?match:list", "The port GUIDs of the nodes whose names match", about(s, func(f *inspect.Fabric, q url.Values) ([]api.GUID, error) {
			return f.PortGUIDs(q["match"])
		})).socketOnly(),
		query("preview", "What this standby would write if it became master", s.previewTakeover).socketOnly(),
		query("log?last:int&match", "The audit trail: the last changes, the oldest first", s.changes).authenticated(),
		query("openapi.json", "This description of the API", func(context.Context, url.Values) (object, error) { return openAPI(s.routes()), nil }),
	}
}

// about answers a question that needs a fabric.
func about[T any](s *Server, question func(*inspect.Fabric, url.Values) (T, error)) func(context.Context, url.Values) (T, error) {
	return func(_ context.Context, q url.Values) (none T, _ error) {
		f := s.fabric()
		if len(f.Nodes) == 0 {
			return none, errNoFabric
		}
		return question(f, q)
	}
}

// aboutTables is about for a question that needs the devices' tables, which a standby does not read.
func aboutTables[T any](s *Server, question func(*inspect.Fabric, url.Values) (T, error)) func(context.Context, url.Values) (T, error) {
	return about(s, func(f *inspect.Fabric, q url.Values) (none T, _ error) {
		if err := s.needTables(); err != nil {
			return none, err
		}
		return question(f, q)
	})
}

func node(f *inspect.Fabric, q url.Values) (api.NodeDetail, error) {
	m, err := f.FindMember(q.Get("node"))
	if err != nil {
		return api.NodeDetail{}, err
	}
	return f.Detail(m), nil
}

// status lists at most "limit" faults of each kind.
func (s *Server) status(_ context.Context, q url.Values) (api.Status, error) {
	limit, err := number(q, "limit", math.MaxInt32, math.MaxInt32)
	if err != nil {
		return api.Status{}, err
	}
	state, f := s.Status.State(), s.fabric()
	status := api.Status{
		Version: version.String(), State: state.SM.String(), Priority: state.Priority, PortGUID: api.GUID(state.Port.GUID),
		Device: plain.Text(state.Port.Name), Master: api.GUID(state.Master), Started: state.Started, Up: state.Up,
		Sweeping: !state.Paused, Phase: state.Phase, Engine: f.Engine(), Fabric: f.Census(),
		FaultCounts: map[string]int{}, Faults: []api.Fault{}, Held: []api.Hold{}, Drained: []api.Port{}, Disabled: f.Disabled(),
	}
	status.Seen, status.Measured = state.Seen, f.Measured()
	status.Polled = s.Counters.Summary().Start
	if e, known := f.ByGUID(state.Master); known {
		status.MasterName = f.PortAt(e).Name
	}
	if sweeps := f.Sweeps(); len(sweeps) > 0 {
		status.LastSweep = &sweeps[len(sweeps)-1]
	}
	faults := f.Faults()
	status.Isolation = f.Isolation(state.SM == mad.SMMaster, faults)
	for _, fault := range faults {
		status.FaultCounts[fault.Kind]++
		if status.FaultCounts[fault.Kind] <= int(limit) {
			status.Faults = append(status.Faults, fault)
		}
	}
	for _, hold := range state.Held {
		status.Held = append(status.Held, api.Hold{Port: f.Name(hold.Place), Reason: hold.Reason, Flaps: hold.Flaps, Until: hold.Until})
	}
	for _, place := range state.Drained {
		status.Drained = append(status.Drained, f.Name(place))
	}
	return status, nil
}

// awaitEvents holds a request with "wait" for a while, until an event follows its "after".
func (s *Server) awaitEvents(ctx context.Context, q url.Values) {
	if after, err := number(q, "after", 0, math.MaxUint64); err == nil && isOn(q, "wait") {
		ctx, cancel := context.WithTimeout(ctx, longestWait)
		defer cancel()
		_ = s.Status.Wait(ctx, func() bool { return len(s.Status.Events(after)) > 0 }) // no news is an answer too
	}
}

// events lists the "last" few events that follow "after".
func (s *Server) events(_ context.Context, q url.Values) ([]api.Event, error) {
	after, errAfter := number(q, "after", 0, math.MaxUint64)
	last, errLast := number(q, "last", math.MaxInt32, math.MaxInt32)
	if err := cmp.Or(errAfter, errLast); err != nil {
		return nil, err
	}
	var events []api.Event
	recent := s.Status.Events(after)
	for _, e := range recent[max(len(recent)-int(last), 0):] {
		e.Message = plain.Text(e.Message)
		events = append(events, api.Event(e))
	}
	return events, nil
}

func (s *Server) dumpConfig(context.Context, url.Values) (api.Config, error) {
	cfg := s.config()
	return api.Config{Options: cfg.Settings(), Text: api.Text{Text: cfg.Dump()}}, nil
}

func topology(f *inspect.Fabric, q url.Values) (api.Text, error) {
	format, err := choice(q, "format", "ibnetdiscover", "slurm", "slurm-block")
	if err != nil {
		return api.Text{}, err
	}
	switch format {
	case "slurm":
		return api.Text{Text: export.SlurmTree(f)}, nil
	case "slurm-block":
		return api.Text{Text: export.SlurmBlocks(f)}, nil
	}
	var text strings.Builder
	err = f.Named().Write(&text)
	return api.Text{Text: text.String()}, err
}

func (s *Server) perfmgr(context.Context, url.Values) (api.Perfmgr, error) {
	cfg, f, last := s.config(), s.fabric(), s.Counters.Summary()
	answer := api.Perfmgr{
		Enabled: cfg.Perfmgr, Interval: cfg.PerfmgrSweepTimeS.Seconds(), Polls: last.Polls, LastPoll: last.Start,
		Seconds: last.Took.Seconds(), Ports: last.Ports, Unanswered: last.Unanswered, Queries: last.Queries, Faults: []api.Fault{},
	}
	for _, fault := range s.Status.Faults() {
		if slices.Contains([]string{"link_errors", "link_traps", "degraded_link"}, fault.Kind) {
			answer.Faults = append(answer.Faults, f.Fault(fault))
		}
	}
	if f.Measured() {
		for _, fault := range s.Counters.Congested(f.Subnet) {
			answer.Faults = append(answer.Faults, f.Fault(status.Fault{Fault: fault}))
		}
	}
	return answer, nil
}

func (s *Server) counters(ctx context.Context, q url.Values) ([]api.Counters, error) {
	f := s.fabric()
	if len(f.Nodes) == 0 {
		return nil, errNoFabric
	}
	onlyErrors := isOn(q, "errors")
	if callerOf(ctx).at != controlSocket && !onlyErrors && q.Get("node") == "" {
		return nil, exit.BadInput(errors.New("give node or errors; only weft ctl lists the counters of all ports"))
	}
	keep, err := portsOf(f, q.Get("node"))
	if err != nil {
		return nil, err
	}
	return f.Counters(keep, onlyErrors), nil
}

func (s *Server) previewTakeover(ctx context.Context, _ url.Values) (api.TakeoverPreview, error) {
	isStandby := func() bool { return s.Status.State().SM == mad.SMStandby }
	if !isStandby() {
		return api.TakeoverPreview{}, errors.New("only a standby has a takeover to preview, and this manager is " + s.Status.State().SM.String())
	}
	if !s.previewing.TryLock() {
		return api.TakeoverPreview{}, errors.New("another preview is running")
	}
	defer s.previewing.Unlock()
	// A real takeover must not share the port and the processors with it.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		_ = s.Status.Wait(ctx, func() bool { return !isStandby() })
		cancel(errors.New("this manager is no longer a standby"))
	}()
	return s.Commands.PreviewTakeover(ctx)
}
