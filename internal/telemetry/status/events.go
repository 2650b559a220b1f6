package status

import (
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap/zapcore"
)

const (
	keptEvents = 4096
	// namedInStorm is how many changes of one kind, found together, get a line each.
	namedInStorm = 8
)

// An Event is a line of recent history.
type Event struct {
	// Sequence counts from 1, and goes on through restarts.
	Sequence uint64
	Time     time.Time
	// Kind is a short, stable word for programs, such as "link_down".
	Kind    string
	Message string
}

func (s *Status) addEvent(kind, message string) {
	s.lastEvent++
	s.events = appendRecent(s.events, Event{s.lastEvent, time.Now(), kind, message}, keptEvents)
	s.enterEvent(s.events[len(s.events)-1])
}

// appendRecent appends to a slice that keeps only its last few elements.
func appendRecent[T any](recent []T, v T, keep int) []T {
	return append(recent[max(len(recent)+1-keep, 0):], v)
}

// Eventf records an event and logs it. The text must be safe to print.
func (s *Status) Eventf(kind, format string, args ...any) {
	s.change(func() { s.announce(zapcore.InfoLevel, kind, fmt.Sprintf(format, args...)) })
}

func (s *Status) announce(level zapcore.Level, kind, message string) {
	message = s.Names().Rename(message)
	s.addEvent(kind, message)
	s.log.Named(kind).Log(level, message)
}

// announceSome announces the first few of many like changes, and then how many more there are.
func (s *Status) announceSome(level zapcore.Level, kind, what string, count int, message func(i int) string) {
	for i := range min(count, namedInStorm) {
		s.announce(level, kind, message(i))
	}
	if count > namedInStorm {
		s.announce(level, kind, fmt.Sprintf("and %d more %s", count-namedInStorm, what))
	}
}

// Events returns the kept events that follow a sequence number, the oldest first.
// To follow them, Wait until there are some.
func (s *Status) Events(after uint64) []Event {
	s.mu.Lock()
	defer s.mu.Unlock()
	newer := min(s.lastEvent-min(after, s.lastEvent), uint64(len(s.events)))
	return slices.Clone(s.events[len(s.events)-int(newer):])
}
