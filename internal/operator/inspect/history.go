package inspect

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/perfmgr"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/internal/text/plain"
)

// A Window is the part of a history that is wanted: the latest Entries between two times, and at most so many Samples.
// Without Since, samples cover the day before Until.
type Window struct {
	Since, Until     time.Time
	Entries, Samples int
}

// History tells what has happened to the links at some places, as seen from both their ends.
func (f *Fabric) History(places []status.Place, w Window) (api.History, error) {
	h := api.History{Links: []api.Link{}, Entries: []api.HistoryEntry{}, Traffic: []api.Sample{}}
	ports, far := f.PortsAt(places), map[status.Place]bool{}
	var guids []uint64
	for _, at := range places {
		guids = append(guids, at.GUID)
	}
	for _, at := range ports {
		if peer, known := f.PeerOf(at); known {
			far[peer], guids = true, append(guids, peer.GUID)
		}
		h.Links = append(h.Links, f.link(at))
	}
	isNear := func(at status.Place) bool {
		return slices.ContainsFunc(places, func(p status.Place) bool { return p.Covers(at) || at.Port == 0 && p.GUID == at.GUID })
	}
	// Each scan goes a little past the limit, since nodes' records are only roughly in order.
	var entries, rises []api.HistoryEntry
	enough := w.Entries + len(ports) + 1
	errEntries := f.Status.Entries(guids, w.Since, func(e status.Entry) bool {
		if !e.Time.After(w.Until) && (isNear(e.Place) || far[e.Place] && e.Peer.GUID == 0) {
			entries = append(entries, f.entry(e))
		}
		return len(entries) < enough
	})
	errRises := perfmgr.Rises(f.Status.History(), guids, w.Since, func(r *perfmgr.Rise) bool {
		if at := (status.Place{GUID: r.GUID, Port: r.Port}); !r.Time.After(w.Until) && (isNear(at) || far[at]) {
			rises = append(rises, f.rise(r))
		}
		return len(rises) < enough
	})
	entries = append(rises, entries...)
	slices.Reverse(entries)
	slices.SortStableFunc(entries, func(a, b api.HistoryEntry) int { return a.Time.Compare(b.Time) })
	h.Entries, h.Truncated = append(h.Entries, entries[max(len(entries)-w.Entries, 0):]...), len(entries) > w.Entries
	if err := cmp.Or(errEntries, errRises); err != nil || len(ports) != 1 || w.Samples == 0 {
		return h, err
	}
	samples, err := perfmgr.Samples(f.Status.History(), ports[0].GUID, ports[0].Port, cmp.Or(w.Since, w.Until.Add(-24*time.Hour)), w.Until, w.Samples)
	for _, s := range samples {
		h.Traffic = append(h.Traffic, api.Sample{Time: s.Time, Seconds: s.Span.Seconds(), Rates: api.Rates(s.Rates)})
	}
	return h, err
}

// PortsAt lists the ports that some places name and, of whole nodes, those that have or had a cable.
func (f *Fabric) PortsAt(places []status.Place) (ports []status.Place) {
	for _, at := range places {
		for number := range 255 {
			port := status.Place{GUID: at.GUID, Port: uint8(number + 1)}
			if _, cabled := f.PeerOf(port); port == at || cabled && at.Port == 0 {
				ports = append(ports, port)
			}
		}
	}
	return ports
}

func (f *Fabric) link(at status.Place) api.Link {
	l := api.Link{Port: f.Name(at), State: "Unknown"}
	peer, known := f.PeerOf(at)
	if known {
		l.Peer = new(f.Name(peer))
	}
	e, present := f.end(at)
	switch {
	case present && f.Port(e).Linked():
		l.State, l.Rate, l.Problem = state(f.Port(e)).String(), f.Port(e).Rate().String(), f.problem(e)
		return l
	case f.unused[at] == disabled || known && f.unused[peer] == disabled:
		l.State, l.Problem = "Disabled", "disabled"
		return l
	case present:
		l.State = state(f.Port(e)).String()
	}
	if l.Problem = "no link"; !f.downSince[at].IsZero() {
		l.Problem += " since " + f.downSince[at].Format(time.RFC3339)
	}
	return l
}

func (f *Fabric) entry(e status.Entry) api.HistoryEntry {
	out := api.HistoryEntry{Port: f.Name(e.Place), Time: e.Time, Kind: e.Kind, Message: plain.Text(f.Names.Rename(e.Text))}
	switch e.Kind {
	case "up":
		out.Rate, out.Message = e.Rate.String(), fmt.Sprintf("Active at %v, to %v", e.Rate, f.Name(e.Peer))
	case "down":
		out.Message = fmt.Sprintf("lost its link to %v", f.Name(e.Peer))
	case "bounced":
		out.Message = fmt.Sprintf("its link to %v went down and came back", f.Name(e.Peer))
	}
	return out
}

func (f *Fabric) rise(r *perfmgr.Rise) api.HistoryEntry {
	out := api.HistoryEntry{
		Port: f.Name(status.Place{GUID: r.GUID, Port: r.Port}), Time: r.Time, Kind: "counters", Counters: map[string]uint64{}, Seconds: r.Span.Seconds(),
	}
	for c, n := range r.Values {
		if n > 0 {
			out.Counters[perfmgr.Counter(c).String()] = n
		}
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(out.Counters)) {
		parts = append(parts, fmt.Sprintf("%s +%d", name, out.Counters[name]))
	}
	out.Message = fmt.Sprintf("%s in %v", strings.Join(parts, ", "), r.Span.Round(100*time.Millisecond))
	return out
}
