package simhost

import (
	"container/heap"
	"sync"
	"time"

	"github.com/weft-sm/weft/internal/madio/task"
	"github.com/weft-sm/weft/internal/process"
)

// A loop runs all of a fleet's hosts on one goroutine. With one each they would crowd the manager
// off the processors, which real hosts do not share with it.
type loop struct {
	// executor, if not nil, takes the place of that goroutine.
	executor process.Executor
	bell     chan struct{}
	alarms   alarms

	mu    sync.Mutex
	woken []*task.Task
}

// wake has a task look at what it waits for. Any goroutine may call it.
func (l *loop) wake(t *task.Task) {
	if l.executor != nil {
		l.executor.Go(t.Resume)
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.woken = append(l.woken, t)
	select {
	case l.bell <- struct{}{}:
	default:
	}
}

// wait suspends the running task until ready is true, or for some time at most.
func (l *loop) wait(t *task.Task, most time.Duration, ready func() bool) {
	deadline := time.Now().Add(most)
	if l.executor != nil {
		defer l.executor.After(most, t.Resume)()
	} else {
		heap.Push(&l.alarms, alarm{deadline, t})
	}
	t.Wait(func() bool { return ready() || !time.Now().Before(deadline) })
}

func (l *loop) run(stop <-chan struct{}) {
	var woken []*task.Task
	for {
		l.mu.Lock()
		woken, l.woken = l.woken, woken[:0]
		l.mu.Unlock()
		for _, t := range woken {
			t.Resume()
		}
		for now := time.Now(); len(l.alarms) > 0 && !now.Before(l.alarms[0].due); {
			heap.Pop(&l.alarms).(alarm).task.Resume()
		}
		var next <-chan time.Time
		if len(l.alarms) > 0 {
			next = time.After(time.Until(l.alarms[0].due))
		}
		select {
		case <-stop:
			return
		case <-l.bell:
		case <-next:
		}
	}
}

type alarm struct {
	due  time.Time
	task *task.Task
}

type alarms []alarm

func (a alarms) Len() int           { return len(a) }
func (a alarms) Less(i, j int) bool { return a[i].due.Before(a[j].due) }
func (a alarms) Swap(i, j int)      { a[i], a[j] = a[j], a[i] }
func (a *alarms) Push(x any)        { *a = append(*a, x.(alarm)) }

func (a *alarms) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}
