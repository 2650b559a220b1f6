package smp

import (
	"slices"
	"sync"
)

// Ops are most of what a sweep allocates, and each collection of garbage delays the SA's answers.
var spareOps sync.Pool

// Borrow returns an empty slice with room for some ops.
func Borrow(room int) []Op {
	var ops []Op
	if spare, ok := spareOps.Get().(*[]Op); ok {
		ops = *spare
	}
	return slices.Grow(ops[:0], room)
}

// Recycle takes ops that nothing refers to any longer. It must not be deferred: the pipeline may
// still hold those of a task that is cancelled.
func Recycle(ops []Op) { spareOps.Put(&ops) }

// A fifo is a queue that uses its memory again.
type fifo[T any] struct {
	items []T
	first int
}

func (q *fifo[T]) len() int { return len(q.items) - q.first }

func (q *fifo[T]) push(item T) {
	if len(q.items) == cap(q.items) && q.first >= q.len() {
		q.items, q.first = slices.Delete(q.items, 0, q.first), 0
	}
	q.items = append(q.items, item)
}

func (q *fifo[T]) pop() T {
	q.first++
	return q.items[q.first-1]
}
