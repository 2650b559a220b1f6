package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/operator/inspect"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/internal/telemetry/version"
	"github.com/weft-sm/weft/internal/text/exit"
	"github.com/weft-sm/weft/internal/text/plain"
)

// longestWait is how long a request for events stays open while there are none.
const longestWait = 20 * time.Second

var errNoFabric = errors.New("the fabric has not been discovered yet")

func errNoTables(state mad.SMState) error {
	return fmt.Errorf("this manager is %v; only the master knows the tables", state)
}

// queries are the routes that change nothing, each with its arguments. Only the private socket
// has those whose cost a client could drive up.
func (s *Server) queries(private bool) map[string]route {
	routes := map[string]route{
		"status?limit": s.status,
		"sweeps":       func(context.Context, url.Values) (any, error) { return s.fabric().Sweeps(), nil },
		"config":       s.dumpConfig,
		"mailboxes":    func(context.Context, url.Values) (any, error) { return s.fabric().Mailboxes(s.Metrics), nil },
		"search?text":  s.about(func(f *inspect.Fabric, q url.Values) (any, error) { return list(f.Search(q.Get("text")), nil) }),
		"node?node": s.about(func(f *inspect.Fabric, q url.Values) (any, error) {
			e, err := f.Find(q.Get("node"))
			if err != nil {
				return nil, err
			}
			return f.Detail(e), nil
		}),
		"portstatus?type": s.about(func(f *inspect.Fabric, q url.Values) (any, error) { return f.PortStatus(cmp.Or(q.Get("type"), "all")) }),
		"switchbalance?switch&verbose": s.aboutTables(func(f *inspect.Fabric, q url.Values) (any, error) {
			verbose, err := isOn(q, "verbose")
			if err != nil {
				return nil, err
			}
			return list(f.SwitchBalance(q.Get("switch"), verbose))
		}),
		"lidbalance?switch":    s.aboutTables(func(f *inspect.Fabric, q url.Values) (any, error) { return list(f.LIDBalance(q.Get("switch"))) }),
		"trace?from&to":        s.aboutTables(func(f *inspect.Fabric, q url.Values) (any, error) { return f.Trace(s.SA, q.Get("from"), q.Get("to")) }),
		"map":                  s.about(func(f *inspect.Fabric, _ url.Values) (any, error) { return f.Map(&s.loads), nil }),
		"groups":               s.aboutTables(func(f *inspect.Fabric, _ url.Values) (any, error) { return list(f.Groups(s.SA.Groups().List()), nil) }),
		"partitions?partition": s.aboutTables(func(f *inspect.Fabric, q url.Values) (any, error) { return list(f.Partitions(q.Get("partition"))) }),
		"topology?format":      s.about(topology),
		"perfmgr":              s.perfmgr,
		"counters?node&errors": s.about(func(f *inspect.Fabric, q url.Values) (any, error) { return counters(f, q, private) }),
	}
	if private {
		routes["portguids?match"] = s.about(func(f *inspect.Fabric, q url.Values) (any, error) { return list(f.PortGUIDs(q["match"])) })
	}
	return routes
}

// about makes a route of a question that needs a fabric.
func (s *Server) about(question func(*inspect.Fabric, url.Values) (any, error)) route {
	return func(_ context.Context, q url.Values) (any, error) {
		f := s.fabric()
		if len(f.Nodes) == 0 {
			return nil, errNoFabric
		}
		return question(f, q)
	}
}

// aboutTables is about for a question that needs the devices' tables, which a standby does not read.
func (s *Server) aboutTables(question func(*inspect.Fabric, url.Values) (any, error)) route {
	return s.about(func(f *inspect.Fabric, q url.Values) (any, error) {
		if state := s.Status.State().SM; state != mad.SMMaster {
			return nil, errNoTables(state)
		}
		return question(f, q)
	})
}

// status lists at most "limit" faults of each kind.
func (s *Server) status(_ context.Context, q url.Values) (any, error) {
	limit, err := number(q, "limit", math.MaxInt32, math.MaxInt32)
	if err != nil {
		return nil, err
	}
	state, f := s.Status.State(), s.fabric()
	status := api.Status{
		Version: version.String(), State: state.SM.String(), Priority: state.Priority, PortGUID: api.GUID(state.Port.GUID),
		Device: plain.Text(state.Port.Name), Master: api.GUID(state.Master), Started: state.Started, Up: state.Up,
		Sweeping: !state.Paused, Phase: state.Phase, Engine: f.Engine(), Fabric: f.Census(),
		FaultCounts: map[string]int{}, Faults: []api.Fault{}, Held: []api.Hold{}, Drained: []api.Port{},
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
		status.Held = append(status.Held, api.Hold{Port: f.Name(hold.Place), Flaps: hold.Flaps, Until: hold.Until})
	}
	for _, place := range state.Drained {
		status.Drained = append(status.Drained, f.Name(place))
	}
	return status, nil
}

// awaitingEvents holds a request with "wait" for a while, until an event follows its "after".
func (s *Server) awaitingEvents(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		q := r.URL.Query()
		wait, _ := isOn(q, "wait") // events reports a bad value
		if after, err := number(q, "after", 0, math.MaxUint64); err == nil && wait {
			ctx, cancel := context.WithTimeout(r.Context(), longestWait)
			defer cancel()
			_ = s.Status.Wait(ctx, func() bool { return len(s.Status.Events(after)) > 0 }) // no news is an answer too
		}
		next.ServeHTTP(w, r)
	})
}

// events lists the "last" few events that follow "after".
func (s *Server) events(_ context.Context, q url.Values) (any, error) {
	after, errAfter := number(q, "after", 0, math.MaxUint64)
	last, errLast := number(q, "last", math.MaxInt32, math.MaxInt32)
	_, errWait := isOn(q, "wait")
	if err := cmp.Or(errAfter, errLast, errWait); err != nil {
		return nil, err
	}
	var events []api.Event
	recent := s.Status.Events(after)
	for _, e := range recent[max(len(recent)-int(last), 0):] {
		e.Message = plain.Text(e.Message)
		events = append(events, api.Event(e))
	}
	return list(events, nil)
}

func (s *Server) dumpConfig(context.Context, url.Values) (any, error) {
	cfg := s.config()
	return api.Config{Options: cfg.Settings(), Text: api.Text{Text: cfg.Dump()}}, nil
}

func topology(f *inspect.Fabric, q url.Values) (any, error) {
	format, err := choice(q, "format", "ibnetdiscover", "slurm")
	if err != nil {
		return nil, err
	}
	if format == "slurm" {
		return api.Text{Text: f.Slurm()}, nil
	}
	var text strings.Builder
	err = f.Named().Write(&text)
	return api.Text{Text: text.String()}, err
}

func (s *Server) perfmgr(context.Context, url.Values) (any, error) {
	cfg, f, last := s.config(), s.fabric(), s.Counters.Summary()
	answer := api.Perfmgr{
		Enabled: cfg.Perfmgr, Interval: cfg.PerfmgrSweepTimeS.Seconds(), Polls: last.Polls, LastPoll: last.Start,
		Seconds: last.Took.Seconds(), Ports: last.Ports, Unanswered: last.Unanswered, Faults: []api.Fault{},
	}
	for _, fault := range append(s.Counters.Faults(f.Subnet, true, true), new(inspect.LinkWatch).Degraded(f)...) {
		answer.Faults = append(answer.Faults, f.Fault(status.Fault{Fault: fault}))
	}
	return answer, nil
}

func counters(f *inspect.Fabric, q url.Values, private bool) (any, error) {
	onlyErrors, err := isOn(q, "errors")
	if err != nil {
		return nil, err
	}
	if !private && !onlyErrors && q.Get("node") == "" {
		return nil, exit.BadInput(errors.New("give node or errors; only weft ctl lists the counters of all ports"))
	}
	keep := func(subnet.End) bool { return true }
	if q.Get("node") != "" {
		at, err := f.Find(q.Get("node"))
		if err != nil {
			return nil, err
		}
		keep = func(e subnet.End) bool { return e.Node == at.Node && (at.Port == 0 || e.Port == at.Port) }
	}
	return list(f.Counters(keep, onlyErrors), nil)
}
