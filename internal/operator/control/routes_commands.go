package control

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/operator/export"
	"github.com/weft-sm/weft/internal/operator/inspect"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/internal/text/exit"
)

// commands are the changes to the manager, its sweeps and its routes.
func (s *Server) commands() []route {
	return []route{
		command("resweep?kind", "Sweep now; kind is heavy or light", s.resweep),
		command("sweep?state", "Turn automatic sweeps on or off", s.setSweeping).socketOnly(),
		command("priority?priority:int", "Change the manager's priority", s.setPriority).socketOnly(),
		// The value may be a key that was given by mistake. One that is accepted is in the outcome.
		command("set?name&value:secret", "Change an option until the next reload", s.set).socketOnly(),
		s.action("drain?place&dry_run:bool", "Move traffic off a switch or a cable", s.drain, s.intendDrain),
		command("undrain?place", "Let traffic use a drained switch or cable again", s.undrain),
		command("dump?directory", "Write OpenSM's dump files", s.dump).socketOnly(),
		s.action("reload?dry_run:bool", "Read the files again", s.reload, s.intendReload).socketOnly(),
		s.action("reroute?dry_run:bool", "Replace the routes in use with fresh ones", func(ctx context.Context, _ url.Values) (string, error) {
			err := s.Commands.Reroute(ctx)
			return s.lastSweep(), err
		}, s.intendReroute),
		command("rebalance", "Move the routes that it is worth moving for balance", s.rebalance),
		command("update_desc", "Read every node's description again", func(ctx context.Context, _ url.Values) (string, error) {
			return "The descriptions have been read again.", s.Commands.UpdateDescriptions(ctx)
		}),
		command("perfmgr/dump_counters?mach:bool", "Write the port counters to a file, as OpenSM does", s.dumpCounters).socketOnly(),
		command("perfmgr/sweep", "Poll the port counters now", s.poll),
	}
}

func (s *Server) lastSweep() string {
	sweeps := s.fabric().Sweeps()
	if len(sweeps) == 0 {
		return "Done."
	}
	last := sweeps[len(sweeps)-1]
	return fmt.Sprintf("Sweep %d (%s) took %.3f s: %d SMPs, %d table blocks changed.", last.Number, last.Kind, last.Seconds, last.SMPs, last.BlocksChanged)
}

func (s *Server) rebalance(ctx context.Context, _ url.Values) (string, error) {
	before := s.Status.State().Swept
	if err := s.Commands.Rebalance(ctx); err != nil {
		return "", fmt.Errorf("the routes stay as they are: %w", err)
	}
	blocks := 0
	for _, sweep := range s.fabric().Sweeps() {
		if sweep.Number > before && sweep.Kind == "rebalance" {
			blocks += sweep.BlocksChanged
		}
	}
	if blocks == 0 {
		return "No route is worth moving.", nil
	}
	return fmt.Sprintf("The rebalance changed %d table blocks.", blocks), nil
}

func (s *Server) resweep(ctx context.Context, q url.Values) (string, error) {
	kind, err := choice(q, "kind", "heavy", "full", "light")
	if err == nil {
		err = s.Commands.Resweep(ctx, kind == "light")
	}
	return s.lastSweep(), err
}

func (s *Server) setSweeping(ctx context.Context, q url.Values) (string, error) {
	if q.Get("state") == "" {
		return "", exit.BadInput(errors.New("give state: on or off"))
	}
	state, err := choice(q, "state", "on", "off")
	if err == nil {
		err = s.Commands.SetSweeping(ctx, state == "on")
	}
	return "Sweeps are " + state + ".", err
}

func (s *Server) setPriority(ctx context.Context, q url.Values) (string, error) {
	priority, err := number(q, "priority", uint64(s.Status.State().Priority), 15)
	if err == nil {
		err = s.Commands.SetPriority(ctx, uint8(priority))
	}
	return fmt.Sprintf("The priority is now %d. It outlasts reloads and restarts, until sm_priority is changed.", priority), err
}

func (s *Server) set(ctx context.Context, q url.Values) (string, error) {
	name := q.Get("name")
	if err := s.config().Tunable(name); err != nil {
		return "", exit.BadInput(err)
	}
	if name == "sm_priority" {
		return s.setPriority(ctx, url.Values{"priority": q["value"]})
	}
	before := s.config().Settings()[name]
	if err := s.Commands.Set(ctx, name, q.Get("value")); err != nil {
		return "", err
	}
	s.Logs.SetFlags(s.config().LogFlags)
	return fmt.Sprintf("%s is now %s (it was %s), until the next reload or restart.", name, s.config().Settings()[name], before), nil
}

func (s *Server) reload(ctx context.Context, _ url.Values) (string, error) {
	before := s.Status.Policy()
	err := s.Commands.Reload(ctx)
	changes := s.Status.Policy().ChangesSince(before)
	if err != nil && changes != "" {
		return "", fmt.Errorf("%w. %s", err, changes)
	} else if err != nil {
		return "", err
	}
	s.refreshCertificates()
	message := "The fabric has the policy."
	if state := s.Status.State().SM; state != mad.SMMaster {
		message = fmt.Sprintf("The policy is loaded. This manager is %v, so the fabric gets it only if it becomes master.", state)
		if s.Shared.Shared() {
			message = fmt.Sprintf("The files are loaded. This manager is %v, and follows the partition file that a master has last reloaded.", state)
		}
	}
	message = strings.TrimSpace(message + " " + changes)
	if s.Shared.Leading() && s.Status.Policy().Partitions.Stale {
		message = "The files are loaded. Until etcd answers, a port whose P_Keys differ from this manager's copy of the shared state keeps them."
	}
	for _, warning := range s.Status.Policy().Warnings {
		message += "\nwarning: " + warning
	}
	return message, nil
}

func (s *Server) dump(_ context.Context, q url.Values) (string, error) {
	if err := s.needTables(); err != nil {
		return "", err
	}
	dir := q.Get("directory")
	if info, err := os.Stat(dir); err != nil || !info.IsDir() || !filepath.IsAbs(dir) {
		return "", exit.BadInput(fmt.Errorf("%q is not the absolute path of a directory", dir))
	}
	names, err := export.WriteDumps(s.fabric(), dir)
	return fmt.Sprintf("Wrote %s in %s.", strings.Join(names, ", "), dir), err
}

// placeOf finds a switch, or a cable by one of its ends.
func placeOf(f *inspect.Fabric, text string) (subnet.End, error) {
	e, err := f.Find(text)
	switch {
	case err != nil:
	case e.Port == 0 && !f.Nodes[e.Node].IsSwitch():
		err = exit.BadInput(fmt.Errorf("%v is not a switch; name a switch, or a cable as NODE:PORT", f.PortAt(e)))
	case e.Port != 0 && !f.Port(e).Linked():
		err = exit.BadInput(fmt.Errorf("%v has no cable", f.PortAt(e)))
	}
	return e, err
}

func (s *Server) drain(ctx context.Context, q url.Values) (string, error) {
	f := s.fabric()
	e, err := placeOf(f, q.Get("place"))
	if err != nil {
		return "", err
	}
	message := fmt.Sprintf("%v is drained.", f.PortAt(e))
	if hosts := len(f.EndPortsOf(e.Node)) - 1; e.Port == 0 && hosts > 0 {
		message += fmt.Sprintf(" Only the traffic of its own %d end ports still crosses it.", hosts)
	}
	return message, s.recorded(ctx, f.Place(e), "drained", s.Commands.Drain(ctx, f.Place(e)))
}

// undrain takes either end of a cable, and by its GUID a place that has been unplugged since.
func (s *Server) undrain(ctx context.Context, q url.Values) (string, error) {
	f, text := s.fabric(), q.Get("place")
	node, port := inspect.SplitPort(text)
	guid, _ := inspect.ParseGUID(node)
	places := []status.Place{{GUID: guid, Port: port}}
	e, err := f.Find(text)
	if err == nil {
		places = append(places, f.Place(e))
		if f.Port(e).Linked() {
			places = append(places, f.Place(f.Port(e).Peer))
		}
		err = exit.BadInput(fmt.Errorf("%v is not drained", f.PortAt(e)))
	}
	for _, place := range s.Status.State().Drained {
		if slices.Contains(places, place) {
			return fmt.Sprintf("%v is back in use.", f.Name(place)), s.recorded(ctx, place, "undrained", s.Commands.Undrain(ctx, place))
		}
	}
	return "", err
}

func (s *Server) poll(ctx context.Context, _ url.Values) (string, error) {
	if s.Status.State().SM != mad.SMMaster {
		return "", errors.New("only the master polls counters")
	}
	err := s.Counters.Request(ctx)
	if err == nil {
		err = s.Commands.Ping(ctx) // the sweeper has judged what the poll found
	}
	last := s.Counters.Summary()
	return fmt.Sprintf("Polled %d ports in %.3f s; %d did not answer.", last.Ports, last.Took.Seconds(), last.Unanswered), err
}

func (s *Server) dumpCounters(_ context.Context, q url.Values) (string, error) {
	cfg, f := s.config(), s.fabric()
	if len(f.Nodes) == 0 || s.Counters.Summary().Polls == 0 {
		return "", errors.New("no counters have been polled; only a master with perfmgr polls them")
	}
	var text bytes.Buffer
	export.WriteCounters(f, &text, isOn(q, "mach"))
	path := cmp.Or(cfg.EventDBDumpFile, filepath.Join(cfg.DumpDirectory(), "opensm_port_counters.log"))
	return "Wrote " + path + ".", os.WriteFile(path, text.Bytes(), 0o644)
}
