package control

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/state/trail"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/text/exit"
	"github.com/weft-sm/weft/internal/text/plain"
)

const (
	// lingering is how long a change is waited for after its client has gone.
	lingering = 10 * time.Minute
	// mostChanges is how many entries one request may ask for.
	mostChanges = 100_000
)

// perform carries out a route's change.
func (s *Server) perform(ctx context.Context, r route, q url.Values) (answer any, err error) {
	if isOn(q, "dry_run") {
		return r.run(ctx, q)
	}
	err = s.record(ctx, r.name, r.describe(q), func(ctx context.Context) (string, error) {
		if answer, err = r.run(ctx, q); err != nil {
			return "", err
		}
		return answer.(result).Summary(), nil
	})
	return answer, err
}

// describe spells a change's arguments out.
func (r route) describe(q url.Values) string {
	var text strings.Builder
	for _, a := range r.arguments {
		if !q.Has(a.name) || a.kind == "secret" {
			continue
		}
		separator := " " + a.name + "="
		for _, value := range q[a.name] {
			if value == "" && a.kind == "bool" {
				value = "true"
			} else if value == "" || strings.ContainsAny(value, ` ="`) {
				value = strconv.Quote(value)
			}
			text.WriteString(separator + value)
			separator = ","
		}
	}
	return text.String()
}

// record is the one way to a change: it enters it in the audit trail, and makes it. The change goes
// on if its client hangs up, since the trail must have what really came of it.
func (s *Server) record(request context.Context, name, arguments string, do func(context.Context) (string, error)) error {
	c := callerOf(request)
	ctx, cancel := context.WithCancel(c.in(s.ctx))
	defer cancel()
	defer context.AfterFunc(request, func() {
		select {
		case <-ctx.Done():
		case <-time.After(lingering):
			cancel()
		}
	})()

	entry, unwritten := s.trail.Begin(c.Who, c.From, plain.Text(name+arguments))
	s.reportTrail(unwritten)
	outcome, message := trail.Failed, "the command panicked"
	defer func() {
		s.end(entry, outcome, plain.Text(message))
		if outcome == trail.Done {
			s.Status.Eventf("command", "%s: %s (%s, from %s)", c.title(name), plain.Text(message), c.Who, c.From)
		}
	}()
	summary, err := do(ctx)
	switch {
	case err == nil:
		outcome, message = trail.Done, summary
	case ctx.Err() != nil:
		outcome, message = trail.Unknown, "weft stopped waiting for it"
	case exit.Status(err) == 2:
		outcome, message = trail.Refused, err.Error()
	default:
		message = err.Error()
	}
	return err
}

func (s *Server) end(e trail.Entry, outcome, message string) {
	s.reportTrail(s.trail.End(e.Number, outcome, message))
	e.Outcome, e.Message = outcome, message
	s.share(asChange(e))
}

func asChange(e trail.Entry) api.Change {
	return api.Change{Number: e.Number, Time: e.Time, Who: e.Who, From: e.From, What: e.What, Outcome: e.Outcome, Message: e.Message}
}

func (c caller) title(change string) string {
	if c.at == controlSocket {
		return "weft ctl " + change
	}
	return change
}

// reportTrail keeps a standing fault for as long as the trail cannot be written. Changes go on
// meanwhile, since a full disk must not keep an operator from repairing the fabric.
func (s *Server) reportTrail(err error) {
	if s.trailFailed.Swap(err != nil) == (err != nil) {
		return
	}
	var faults []subnet.Fault
	if err != nil {
		faults = []subnet.Fault{{Kind: "stored_state", Message: "the audit trail is kept in memory only: " + err.Error()}}
	}
	s.Status.SetFaults("the audit trail", faults)
}

// Hangup reloads the files, as SIGHUP asks.
func (s *Server) Hangup() {
	s.workers.Go(func() {
		// Go does not tell which process sent a signal.
		ctx := caller{Who: "a signal", From: "SIGHUP"}.in(s.ctx)
		err := s.record(ctx, "reload", "", func(ctx context.Context) (string, error) {
			message, err := s.reload(ctx, nil)
			return api.Outcome{Message: message}.Summary(), err
		})
		// A refusal has been logged already.
		if err == nil {
			s.log.Info("the files were reloaded, and the fabric has the policy")
		} else if exit.Status(err) == 1 && !errors.Is(err, context.Canceled) {
			s.log.Warn("the files were reloaded, but the fabric does not have all of the policy yet: " + err.Error())
		}
	})
}

func (s *Server) changes(_ context.Context, q url.Values) ([]api.Change, error) {
	last, err := number(q, "last", 50, mostChanges)
	if err != nil {
		return nil, err
	}
	match := strings.ToLower(q.Get("match"))
	mentions := func(c api.Change) bool {
		return strings.Contains(strings.ToLower(strings.Join([]string{c.Who, c.From, c.What, c.Outcome, c.Message}, "\n")), match)
	}
	entries, err := s.trail.Last(int(last), func(e trail.Entry) bool { return mentions(asChange(e)) })
	if err != nil {
		return nil, fmt.Errorf("the audit trail cannot be read: %w", err)
	}
	var changes []api.Change
	for _, e := range entries {
		changes = append(changes, asChange(e))
	}
	return s.withSharedChanges(changes, int(last), mentions), nil
}
