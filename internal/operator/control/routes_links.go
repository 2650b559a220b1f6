package control

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/operator/inspect"
	"github.com/weft-sm/weft/internal/perfmgr"
	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/internal/text/exit"
)

// Limits on the lists of one answer.
const (
	mostEntries = 10_000
	mostSamples = 2_000
)

// linkRoutes are about what has happened to links, and what to do about it.
func (s *Server) linkRoutes() []route {
	return []route{
		query("history?node&since&until&limit:int&samples:int", "What has happened to the links of a port, node or server", s.history),
		query("cables?limit:int", "The cables to replace, the worst first", func(_ context.Context, q url.Values) ([]api.BadCable, error) {
			limit, err := number(q, "limit", mostEntries, mostEntries)
			cables := s.fabric().BadCables()
			return cables[:min(len(cables), int(limit))], err
		}),
		query("missing", "The switches, hosts and cables that are expected but gone", func(context.Context, url.Values) (api.Missing, error) {
			return s.fabric().Missing(), nil
		}),
		query("traffic?node&limit:int", "The busiest links, of the fabric or of a node", about(s, traffic)),
		s.action("disable?place&reason&dry_run:bool", "Drain a port and turn it off, until it is enabled", s.disable, s.intendDisable),
		command("enable?place", "Turn a disabled port on", s.enable),
		command("forget?place", "Accept the fabric as it is, or forget what is known against one cable or node", s.forget),
		command("perfmgr/clear_counters", "Zero weft's totals of the port counters", func(ctx context.Context, _ url.Values) (string, error) {
			s.Counters.Clear()
			s.Status.SetFaults(perfmgr.FaultSource, nil)
			return "The totals start again from zero.", s.Commands.Pardon(ctx, status.Place{}, true)
		}),
	}
}

func (s *Server) history(_ context.Context, q url.Values) (api.History, error) {
	f, now := s.fabric(), time.Now()
	places, errNode := f.Locate(q.Get("node"))
	since, errSince := moment(q, "since", now)
	until, errUntil := moment(q, "until", now)
	entries, errLimit := number(q, "limit", 200, mostEntries)
	samples, errSamples := number(q, "samples", 200, mostSamples)
	if err := cmp.Or(errNode, errSince, errUntil, errLimit, errSamples); err != nil {
		return api.History{}, err
	}
	if until = cmp.Or(until, now); until.Before(since) {
		return api.History{}, exit.BadInput(fmt.Errorf("since is after %s", until.Format(time.RFC3339)))
	}
	return f.History(places, inspect.Window{Since: since, Until: until, Entries: int(entries), Samples: int(samples)})
}

// moment reads a time that may be left out.
func moment(q url.Values, name string, now time.Time) (time.Time, error) {
	if q.Get(name) == "" {
		return time.Time{}, nil
	}
	t, err := api.ParseTime(q.Get(name), now)
	if err != nil {
		return t, exit.BadInput(fmt.Errorf("%s: %w", name, err))
	}
	return t, nil
}

func traffic(f *inspect.Fabric, q url.Values) (api.Traffic, error) {
	limit, errLimit := number(q, "limit", 100, mostEntries)
	keep, errNode := portsOf(f, q.Get("node"))
	if err := cmp.Or(errLimit, errNode); err != nil {
		return api.Traffic{}, err
	}
	return f.Traffic(keep, int(limit)), nil
}

// portsOf returns a test for the ports that text names, or for all if it is empty.
func portsOf(f *inspect.Fabric, text string) (func(subnet.End) bool, error) {
	if text == "" {
		return func(subnet.End) bool { return true }, nil
	}
	at, err := f.Find(text)
	return func(e subnet.End) bool { return e.Node == at.Node && (at.Port == 0 || e.Port == at.Port) }, err
}

func (s *Server) forget(ctx context.Context, q url.Values) (string, error) {
	f, places, missed := s.fabric(), []status.Place{{}}, 0
	if s.Shared.Shared() && s.Status.State().SM != mad.SMMaster && q.Get("place") != "" {
		return "", shared.ErrNotMaster
	}
	if text := q.Get("place"); text == "" {
		s.Status.SetFaults(status.LostState, nil)
	} else if named, err := f.Locate(text); err != nil {
		return "", err
	} else {
		places = named
	}
	s.acceptRates(f, places)
	for _, at := range places {
		s.forgetHostPorts(f, at)
		if missed += s.Status.ForgetMissing(at); at.GUID == 0 {
			break
		}
		if err := s.Commands.Pardon(ctx, at, false); err != nil {
			return "", err
		}
	}
	message := fmt.Sprintf("Cables no longer missed: %d.", missed)
	if places[0].GUID != 0 {
		message += fmt.Sprintf(" The errors, flaps and traps at %v are forgotten.", f.Name(places[0]))
	}
	return message, nil
}

// acceptedRates holds the Mb/s at which switches are meant to be slow, by node GUID.
const acceptedRates = shared.Kind[int]("accepted-rates")

// acceptRates takes the slow switches at some places to be meant so.
func (s *Server) acceptRates(f *inspect.Fabric, places []status.Place) {
	f.SlowSwitches(func(guid uint64, mbps int) bool {
		if slices.ContainsFunc(places, func(at status.Place) bool { return at.Covers(status.Place{GUID: guid}) }) {
			s.Shared.Note(func(tx *shared.Tx) { acceptedRates.Put(tx, statedir.Hex(guid).String(), mbps) })
		}
		return true
	})
	s.findSlowSwitches()
}

func (s *Server) findSlowSwitches() {
	if f := s.fabric(); !f.Isolated() {
		s.Status.SetFaults("slow switches", f.SlowSwitches(func(guid uint64, mbps int) bool {
			accepted, known := acceptedRates.Get(s.Shared, statedir.Hex(guid).String())
			return known && mbps >= accepted
		}))
	}
}
