package smp

import (
	"slices"
	"time"
)

// A job is a batch on its way through the pipeline.
type job struct {
	*Batch
	owner any
	// next is the first op that has not been started, and left counts those with no outcome.
	next, left int
	// withdrawn stops all further sending.
	withdrawn bool
	// dead holds the targets that have stopped answering, whose other ops fail unsent.
	dead []Target
}

// A lane is the queue and the small window of one switch.
type lane struct {
	jobs [priorities][]*job
	// due holds the transactions that are to be sent again.
	due [priorities][]*transaction
	// flying counts SMPs on the wire; open also counts those that wait for another try.
	flying, open int
	// inTurn is set while the lane stands in the pipeline's turn queue of that priority.
	inTurn [priorities]bool
	// roundTrip follows the slowest recent answers.
	roundTrip time.Duration
}

// canSend reports whether the lane has work of a priority and the room for it.
func (l *lane) canSend(priority Priority, s *Settings) bool {
	if priority == Election { // it never waits behind a switch's bulk work
		return len(l.due[priority])+len(l.jobs[priority]) > 0
	}
	return l.flying < s.PerSwitch &&
		(len(l.due[priority]) > 0 || len(l.jobs[priority]) > 0 && l.open < 2*s.PerSwitch)
}

// turns serves lanes in rotation, the most urgent priority first.
type turns [priorities]fifo[*lane]

func (t *turns) offer(l *lane, s *Settings) {
	for priority := range priorities {
		if !l.inTurn[priority] && l.canSend(priority, s) {
			l.inTurn[priority] = true
			t[priority].push(l)
		}
	}
}

// take returns the next lane that can send at a priority no lower than lowest.
func (t *turns) take(lowest Priority, s *Settings) (*lane, Priority) {
	for priority := range lowest + 1 {
		for t[priority].len() > 0 {
			l := t[priority].pop()
			l.inTurn[priority] = false
			if l.canSend(priority, s) {
				return l, priority
			}
		}
	}
	return nil, 0
}

func without[T comparable](list []T, item T) []T {
	if i := slices.Index(list, item); i >= 0 {
		return slices.Delete(list, i, i+1)
	}
	return list
}
