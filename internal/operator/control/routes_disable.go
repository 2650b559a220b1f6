package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/weft-sm/weft/internal/operator/inspect"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/internal/text/exit"
	"github.com/weft-sm/weft/internal/text/plain"
)

// longestReason is in bytes.
const longestReason = 256

// switchPort finds the switch's port that text names, or that an adapter is or was last cabled to.
func switchPort(f *inspect.Fabric, text string) (status.Place, error) {
	places, err := f.Locate(text)
	if err != nil {
		return status.Place{}, err
	}
	ports := f.PortsAt(places)
	switch {
	case len(places) == 1 && !f.Has(places[0].GUID) && !f.Remembers(places[0].GUID):
		return status.Place{}, exit.BadInput(fmt.Errorf("no node has or had the GUID %#016x", places[0].GUID))
	case len(places) == 1 && places[0].Port == 0 && f.IsSwitchAt(places[0]):
		return status.Place{}, exit.BadInput(fmt.Errorf("%v is a switch; name one of its ports as NODE:PORT, or drain it", f.Name(places[0])))
	case len(ports) > 1:
		return status.Place{}, exit.BadInput(fmt.Errorf("%q has %d ports, such as %v; name one", text, len(ports), f.Name(ports[0])))
	case len(ports) == 1 && f.IsSwitchAt(ports[0]):
		return ports[0], nil
	case len(ports) == 1:
		if peer, known := f.PeerOf(ports[0]); known && f.IsSwitchAt(peer) {
			return peer, nil
		}
		places = ports
	}
	return status.Place{}, fmt.Errorf("%v is not known to be cabled to a switch, and only a switch can be told to enable a port again", f.Name(places[0]))
}

// cableName names a port, and where it leads.
func cableName(f *inspect.Fabric, at status.Place) string {
	if peer, known := f.PeerOf(at); known {
		return fmt.Sprintf("%v, to %v,", f.Name(at), f.Name(peer))
	}
	return f.Name(at).String()
}

func disabling(f *inspect.Fabric, q url.Values) (place status.Place, reason string, err error) {
	if reason = strings.TrimSpace(q.Get("reason")); len(reason) > longestReason {
		return place, "", exit.BadInput(fmt.Errorf("the reason has %d bytes; give at most %d", len(reason), longestReason))
	}
	place, err = switchPort(f, q.Get("place"))
	return place, reason, err
}

func (s *Server) disable(ctx context.Context, q url.Values) (string, error) {
	f, by := s.fabric(), callerOf(ctx).Who
	place, reason, err := disabling(f, q)
	if err != nil {
		return "", err
	}
	name, before := cableName(f, place), f.Census()
	err = s.Commands.Disable(ctx, place, by, reason)
	if f = s.fabric(); !f.IsKeptOff(place) {
		return "", cmp.Or(err, fmt.Errorf("%s has been enabled meanwhile", name))
	}
	s.Status.Record(place, "disabled", plain.Text(strings.TrimSuffix("by "+by+": "+reason, ": ")))
	if !f.IsOff(place) {
		return "", fmt.Errorf("%s is not off yet, and weft goes on trying until it is enabled: %w", name, s.whyNot(f, place, err))
	}
	message, after := name+" is disabled.", f.Census()
	if lost := before.Switches - after.Switches; lost > 0 {
		message += fmt.Sprintf(" That has cut off %d switches and %d adapters.", lost, before.Adapters-after.Adapters)
	}
	return message, nil
}

// recorded enters a change in a place's history, unless it has failed.
func (s *Server) recorded(ctx context.Context, at status.Place, kind string, err error) error {
	if err == nil {
		s.Status.Record(at, kind, plain.Text("by "+callerOf(ctx).Who))
	}
	return err
}

// whyNot returns the fault at a port or its switch, or else the error of the sweep.
func (s *Server) whyNot(f *inspect.Fabric, place status.Place, err error) error {
	for _, fault := range s.Status.Faults() {
		if fault.GUID == place.GUID && (fault.Port == 0 || fault.Port == place.Port) {
			return errors.New(f.Fault(fault).Message)
		}
	}
	return cmp.Or(err, errors.New("its switch is not in the fabric"))
}

// enable takes either end of a cable.
func (s *Server) enable(ctx context.Context, q url.Values) (string, error) {
	f := s.fabric()
	place, err := switchPort(f, q.Get("place"))
	if err != nil {
		return "", err
	}
	ends := []status.Place{place}
	if peer, known := f.PeerOf(place); known {
		ends = append(ends, peer)
	}
	ends = slices.DeleteFunc(ends, func(at status.Place) bool { return !f.IsOff(at) && !f.IsKeptOff(at) })
	if len(ends) == 0 {
		return "", exit.BadInput(fmt.Errorf("%v is not disabled", f.Name(place)))
	}
	name := cableName(f, ends[0])
	for _, at := range ends {
		err := s.Commands.Enable(ctx, at)
		if f = s.fabric(); f.IsKeptOff(at) {
			return "", cmp.Or(err, fmt.Errorf("%s has been disabled again meanwhile", name))
		}
		s.Status.Record(at, "enabled", plain.Text("by "+callerOf(ctx).Who))
		if f.IsOff(at) {
			return "", fmt.Errorf("%s is not on yet: %w", name, s.whyNot(f, at, err))
		} else if !f.Has(at.GUID) {
			return name + " will be enabled once its switch is back.", nil
		}
	}
	return name + " is enabled.", nil
}
