package simulation

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/process"
	"github.com/weft-sm/weft/internal/telemetry/status"
)

func (w *world) place(e end) status.Place {
	return status.Place{GUID: w.design.Nodes[e.Node].GUID, Port: e.Port}
}

func (w *world) isOff(e end) bool { return w.PortInfo(e).PhysicalState() == mad.PhysicalDisabled }

// switchPorts lists those that the design has a cable at.
func (w *world) switchPorts() (ports []end) {
	for _, cable := range w.cables {
		ports = append(ports, cable, w.design.Port(cable).Peer)
	}
	return slices.DeleteFunc(ports, func(e end) bool { return w.design.Nodes[e.Node].Type != mad.Switch })
}

// disablePort leaves it to the master to refuse what it could not undo. It cannot foresee that cables are moved back.
func disablePort(w *world) func() {
	e := pick(w, w.switchPorts())
	if slices.Contains(slices.Collect(maps.Values(w.moved)), true) {
		return nil
	}
	w.note("disable %s", w.name(e))
	w.askMasters(func(d process.Manager, ctx context.Context) error { return d.Disable(ctx, w.place(e), "operator", "") })
	return func() { w.enable(e) }
}

func (w *world) enable(e end) {
	w.note("enable %s", w.name(e))
	w.askMasters(func(d process.Manager, ctx context.Context) error { return d.Enable(ctx, w.place(e)) })
}

func (w *world) askMasters(do func(process.Manager, context.Context) error) {
	w.disturb()
	for _, m := range w.managers {
		if m.daemon != nil && m.role == mad.SMMaster {
			w.command(m, do)
		}
	}
}

func (w *world) keepsOff(m *manager, e end) bool {
	return m.daemon != nil && m.role == mad.SMMaster &&
		slices.ContainsFunc(m.status.State().Disabled, func(d status.Disabled) bool { return d.Ends[0].Place == w.place(e) })
}

// enableAll enables the ports that are off or are to be, and returns an error if there was one.
func (w *world) enableAll() (err error) {
	for _, e := range w.switchPorts() {
		if w.isOff(e) || slices.ContainsFunc(w.managers, func(m *manager) bool { return w.keepsOff(m, e) }) {
			w.enable(e)
			err = fmt.Errorf("%s is still disabled", w.name(e))
		}
	}
	return err
}

// judgeDisabled returns an error for a link that is up although its master keeps it off, and does not say why.
func (w *world) judgeDisabled(m *manager, subnet []end) error {
	for _, e := range w.switchPorts() {
		excused := func(f status.Fault) bool {
			return f.Kind == "not_disabled" && f.GUID == w.place(e).GUID && f.Port == e.Port
		}
		if w.keepsOff(m, e) && !w.isOff(e) && slices.Contains(subnet, end{Node: e.Node}) && !slices.ContainsFunc(m.status.Faults(), excused) {
			return fmt.Errorf("%s is not disabled", w.name(e))
		}
	}
	return nil
}
