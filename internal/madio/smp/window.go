package smp

import "time"

const (
	// smallestWindow is what OpenSM always uses, and so what every fabric is known to bear.
	smallestWindow = 4
	firstWindow    = 16
	// shortestPatience keeps ordinary jitter from looking like loss.
	shortestPatience = 4 * time.Millisecond
)

// A window decides how many SMPs the whole fabric may hold. VL15 has no flow control, so it
// grows while answers are prompt and shrinks when they are dropped or slow.
type window struct {
	size float64
	// cautious is set by the first sign of overload, and slows growth from doubling to adding one.
	cautious bool
	// shrunk is when the window last shrank. Trouble with older SMPs has been paid for already.
	shrunk             time.Time
	roundTrip, scatter time.Duration
}

func (w *window) limit(s *Settings) int { return min(int(w.size), s.MaxWindow) }

// answered takes the round trip of an SMP that needed no retry.
func (w *window) answered(s *Settings, sent, now time.Time) {
	sample := now.Sub(sent)
	w.scatter += ((sample - w.roundTrip).Abs() - w.scatter) / 8
	w.roundTrip += (sample - w.roundTrip) / 16
	switch {
	case w.roundTrip > s.Timeout/4:
		w.overloaded(sent, now)
	case w.cautious:
		w.size += 1 / w.size
	default:
		w.size++
	}
	w.size = min(w.size, float64(max(s.MaxWindow, smallestWindow)))
}

func (w *window) overloaded(sent, now time.Time) {
	if !sent.Before(w.shrunk) {
		w.size, w.cautious, w.shrunk = max(w.size*0.7, smallestWindow), true, now
	}
}

// patience is how long an SMP may stay unanswered, while later ones are answered,
// before it is taken for lost.
func (w *window) patience(queueRoundTrip time.Duration) time.Duration {
	return max(shortestPatience, 3*max(queueRoundTrip, w.roundTrip+4*w.scatter))
}
