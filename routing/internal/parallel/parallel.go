// Package parallel spreads independent tasks over goroutines.
package parallel

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// Run calls do for each task from 0 to tasks-1 and waits for them all. No two calls at one time
// have the same worker, which is below workers. A panic in do reaches the caller of Run.
func Run(workers, tasks int, do func(worker, task int)) {
	var (
		next    atomic.Int64
		failure atomic.Pointer[any]
		group   sync.WaitGroup
	)
	work := func(worker int) {
		for task := next.Add(1) - 1; task < int64(tasks); task = next.Add(1) - 1 {
			do(worker, int(task))
		}
	}
	for worker := 1; worker < min(workers, tasks); worker++ {
		group.Go(func() {
			defer func() {
				if cause := recover(); cause != nil {
					failure.Store(&cause)
				}
			}()
			work(worker)
		})
	}
	defer func() {
		group.Wait()
		if cause := failure.Load(); cause != nil {
			panic(*cause)
		}
	}()
	work(0)
}

// Rounds is one Run of some tasks after another, for as long as next, which is called before each, says so.
// A worker that has nothing to do stays awake, since waking it takes a good part of a short round.
func Rounds(workers, tasks int, next func() bool, do func(task int)) {
	if !next() {
		return
	}
	// The tasks of all rounds are numbered in a row, and those below open may be taken.
	var taken, done, open atomic.Int64
	var ended atomic.Bool
	open.Store(int64(tasks))
	Run(workers, min(workers, tasks), func(_, _ int) {
		defer ended.Store(true)
		for !ended.Load() {
			task := taken.Load()
			if task == open.Load() || !taken.CompareAndSwap(task, task+1) {
				runtime.Gosched()
				continue
			}
			do(int(task) % tasks)
			if done.Add(1)%int64(tasks) == 0 {
				if !next() {
					return
				}
				open.Add(int64(tasks))
			}
		}
	})
}
