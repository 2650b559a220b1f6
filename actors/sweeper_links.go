package actors

import (
	"context"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/sm/sweep"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/messages"
)

// This file is the sweeper's part in judging links, and the commands for that.

// review has the evidence weighed, and returns what that means for the routes.
func (w *sweeper) review() (events []sweep.Event) {
	verdict := w.links.Review(w.config(), time.Now())
	w.rememberLinks()
	if verdict.Held {
		events = append(events, sweep.Held{})
	}
	if verdict.Released {
		events = append(events, sweep.Released{})
	}
	return events
}

// rememberLinks stores the cabling and the evidence, and sets the time of the next review.
func (w *sweeper) rememberLinks() {
	if w.latest != nil { // only a master has one
		w.links.Remember()
	}
	w.status.SaveCabling()
	w.holds.setAt(w.ctx, w.links.Due())
}

// noteBadLink counts a trap against the link that it is about, if it is of that kind.
func (w *sweeper) noteBadLink(m *messages.Trap) {
	place, isAboutLink := sweep.BadLink(w.latest, &m.Packet)
	if !isAboutLink {
		return
	}
	due := w.links.Due()
	babbles := w.links.NoteTrap(place, (*mad.Notice)(m.Packet.MAD.Data()).Number(), w.config(), m.At)
	if babbles && w.config().BabblingPortPolicy {
		w.silence(place)
	}
	if w.links.Due() != due {
		w.holds.setAt(w.ctx, w.links.Due())
	}
}

func (m *manager) Pardon(ctx context.Context, place status.Place, errorsOnly bool) error {
	return m.command(ctx, func(done chan<- error) any { return messages.Pardon{Place: place, ErrorsOnly: errorsOnly, Done: done} })
}
