package board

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
	// Sequence counts from 1.
	Sequence uint64
	Time     time.Time
	// Kind is a short, stable word for programs, such as "link_down".
	Kind    string
	Message string
}

type eventLog struct {
	recent []Event
	last   uint64
}

func (l *eventLog) add(kind, message string) {
	l.last++
	l.recent = appendRecent(l.recent, Event{l.last, time.Now(), kind, message}, keptEvents)
}

// appendRecent appends to a slice that keeps only its last few elements.
func appendRecent[T any](recent []T, v T, keep int) []T {
	return append(recent[max(len(recent)+1-keep, 0):], v)
}

// Eventf records an event and logs it. The text must be safe to print.
func (b *Board) Eventf(kind, format string, args ...any) {
	b.change(func() { b.announce(zapcore.InfoLevel, kind, fmt.Sprintf(format, args...)) })
}

func (b *Board) announce(level zapcore.Level, kind, message string) {
	message = b.View().Names().Rename(message)
	b.events.add(kind, message)
	b.log.Log(level, message)
}

// announceSome announces the first few of many like changes, and then how many more there are.
func (b *Board) announceSome(level zapcore.Level, kind, what string, count int, message func(i int) string) {
	for i := range min(count, namedInStorm) {
		b.announce(level, kind, message(i))
	}
	if count > namedInStorm {
		b.announce(level, kind, fmt.Sprintf("and %d more %s", count-namedInStorm, what))
	}
}

// Events returns the kept events that follow a sequence number, the oldest first.
// To follow them, Wait until there are some.
func (b *Board) Events(after uint64) []Event {
	b.mu.Lock()
	defer b.mu.Unlock()
	recent := b.events.recent
	newer := min(b.events.last-min(after, b.events.last), uint64(len(recent)))
	return slices.Clone(recent[len(recent)-int(newer):])
}
