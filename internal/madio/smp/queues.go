package smp

import (
	"slices"
	"time"
)

// A job is a batch on its way through the pipeline.
type job struct {
	*Batch
	owner any
	// number counts the jobs, so that they finish in the same order in every run.
	number uint64
	// next is the first op that has not been started, and left counts those with no outcome.
	next, left int
	// withdrawn stops all further sending.
	withdrawn bool
	// dead holds the targets that have stopped answering, whose other ops fail unsent.
	dead []Target
}

// A queue is the queue and the small window of one switch.
type queue struct {
	jobs [priorities][]*job
	// due holds the transactions that are to be sent again.
	due [priorities][]*transaction
	// flying counts SMPs on the wire; open also counts those that wait for another try.
	flying, open int
	// inTurn is set while the queue stands in the pipeline's turn queue of that priority.
	inTurn [priorities]bool
	// roundTrip follows the slowest recent answers.
	roundTrip time.Duration
}

// canSend reports whether the queue has work of a priority and the room for it.
func (q *queue) canSend(priority Priority, s *Settings) bool {
	if priority == Election { // it never waits behind a switch's bulk work
		return len(q.due[priority])+len(q.jobs[priority]) > 0
	}
	mostOpen := 2 * s.PerSwitch
	if priority == Background { // or requests that a device ignores could leave no room for a repair
		mostOpen = s.PerSwitch
	}
	return q.flying < s.PerSwitch && (len(q.due[priority]) > 0 || len(q.jobs[priority]) > 0 && q.open < mostOpen)
}

// turns serves queues in rotation, the most urgent priority first.
type turns [priorities]fifo[*queue]

func (t *turns) offer(q *queue, s *Settings) {
	for priority := range priorities {
		if !q.inTurn[priority] && q.canSend(priority, s) {
			q.inTurn[priority] = true
			t[priority].push(q)
		}
	}
}

// take returns the next queue that can send at a priority no lower than lowest.
func (t *turns) take(lowest Priority, s *Settings) (*queue, Priority) {
	for priority := range lowest + 1 {
		for t[priority].len() > 0 {
			q := t[priority].pop()
			q.inTurn[priority] = false
			if q.canSend(priority, s) {
				return q, priority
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
