// Package task lets an actor run straight-line protocol code that waits for replies.
//
// A task is a coroutine: it runs only inside Resume, while the actor's handler waits for
// it, so it shares the actor's state without locks and never blocks the mailbox.
package task

import (
	"fmt"
	"iter"
	"runtime/debug"
)

// A Task is a function that can suspend itself.
type Task struct {
	next  func() (struct{}, bool)
	stop  func()
	yield func(struct{}) bool
}

// cancelled unwinds a task from the Wait in which it was cancelled.
type cancelled struct{}

// New prepares body to run at the first Resume.
func New(body func(*Task)) *Task {
	t := &Task{}
	t.next, t.stop = iter.Pull(func(yield func(struct{}) bool) {
		defer func() {
			*t = Task{} // the body may refer to a snapshot, and an actor keeps its last task
			if cause := recover(); cause != nil && cause != (cancelled{}) {
				// The panic continues on the actor's goroutine, which has another stack.
				panic(fmt.Sprintf("%v\n%s", cause, debug.Stack()))
			}
		}()
		t.yield = yield
		body(t)
	})
	return t
}

// Wait suspends the task until it is resumed with ready true. Only the task itself calls it.
func (t *Task) Wait(ready func() bool) {
	for !ready() {
		if !t.yield(struct{}{}) {
			panic(cancelled{})
		}
	}
}

// Resume runs the task until it waits again or returns.
func (t *Task) Resume() {
	if t.Running() {
		t.next()
	}
}

// Cancel ends a waiting task and runs its deferred calls. It accepts a nil or finished task.
func (t *Task) Cancel() {
	if t.Running() {
		t.stop()
		*t = Task{}
	}
}

// Running reports whether the task has work left. A nil task has none.
func (t *Task) Running() bool { return t != nil && t.next != nil }
