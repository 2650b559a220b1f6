// Package parallel spreads independent tasks over goroutines.
package parallel

import (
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
