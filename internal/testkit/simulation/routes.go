package simulation

import (
	"context"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/process"
	"github.com/weft-sm/weft/internal/telemetry/status"
)

// This file has the faults that move routes which work, and the SLs under which those are judged.

// learnSLs notes what the masters' SAs now give out. Hosts keep an SL until they are given another.
func (w *world) learnSLs() {
	for _, m := range w.managers {
		if !w.multiVL || m.daemon == nil {
			continue
		}
		net := m.status.Subnet()
		if net == m.served || net == nil || net.Plan == nil || net.Isolated() {
			continue
		}
		m.served = net
		for _, from := range w.hosts {
			a, found := net.ByGUID(w.design.Port(from).GUID)
			for _, to := range w.hosts {
				if b, foundToo := net.ByGUID(w.design.Port(to).GUID); found && foundToo {
					level, _ := net.Plan.SL(a, b)
					w.unicastWritten = w.unicastWritten || level != *w.sl(from, to)
					*w.sl(from, to) = level
				}
			}
		}
	}
}

// sl relies on each host having one port.
func (w *world) sl(from, to end) *uint8 {
	return &w.sls[int(from.Node)*len(w.design.Nodes)+int(to.Node)]
}

// slOf is for the judge.
func (w *world) slOf() func(from, to end) uint8 {
	if !w.multiVL {
		return nil
	}
	return func(from, to end) uint8 { return *w.sl(from, to) }
}

func retrain(w *world) func() {
	cable, slow := pick(w, w.cables), pick(w, []mad.Rate{{Lanes: 1, Speed: mad.SDR}, {Lanes: 4, Speed: mad.QDR}})
	if w.moved[cable] {
		return nil
	}
	return w.undoable(func(degraded bool) {
		if w.moved[cable] = degraded; degraded {
			w.Degrade(cable, slow)
		} else {
			w.Degrade(cable, w.design.Port(cable).Rate)
		}
	}, "retrain "+w.name(cable)+" to "+slow.String(), "retrain "+w.name(cable))
}

func drain(w *world) func() {
	m, node := pick(w, w.managers), pick(w, w.switches)
	e := end{Node: node, Port: uint8(w.random.IntN(len(w.design.Nodes[node].Ports)))}
	place := status.Place{GUID: w.design.Nodes[node].GUID, Port: e.Port}
	w.note("drain %s at %s", w.name(e), w.name(m.at))
	w.command(m, func(d process.Manager, ctx context.Context) error { return d.Drain(ctx, place) })
	return func() {
		w.note("undrain %s at %s", w.name(e), w.name(m.at))
		w.command(m, func(d process.Manager, ctx context.Context) error { return d.Undrain(ctx, place) })
	}
}

// changeEngine sets one that promises no credit loop, until the manager restarts.
func changeEngine(w *world) func() {
	m, engines := pick(w, w.managers), []string{"auto", "updn", "nue"}
	if w.multiVL {
		engines = append(engines, "dfsssp", "lash")
	}
	engine := pick(w, engines)
	w.note("routing_engine %s at %s", engine, w.name(m.at))
	w.command(m, func(d process.Manager, ctx context.Context) error { return d.Set(ctx, "routing_engine", engine) })
	return nil
}
