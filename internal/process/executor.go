package process

import (
	"sync"
	"time"

	"github.com/weft-sm/weft/internal/policy/cores"
)

// An Executor runs all of a manager's code and keeps its timers. A simulation supplies its own.
type Executor interface {
	// Go runs work that never waits for other work.
	Go(work func())
	// Bulk is like Go, for work of which there may be far more than there are processors.
	Bulk(work func())
	// Listen runs the function that waits in the port's Receive.
	Listen(read func())
	// After calls wake after a time, unless stop is called first.
	After(d time.Duration, wake func()) (stop func() bool)
	// Drain returns when no work is left. Timers do not count.
	Drain()
}

// Goroutines is the Executor of a real daemon. The zero value is ready.
type Goroutines struct {
	mu      sync.Mutex
	running int
	// ended wakes Drain.
	ended sync.Cond
	// Bulk work waits for one of a few goroutines. With one each, hundreds of switch actors would
	// stand between the processors and a host's query, and each would grow a new stack.
	waiting []func()
	workers int
}

// Go implements Executor.
func (g *Goroutines) Go(work func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.start(work)
}

func (g *Goroutines) start(work func()) {
	g.running++
	go func() {
		work()
		g.mu.Lock()
		defer g.mu.Unlock()
		g.running--
		g.ended.Broadcast()
	}()
}

// Bulk implements Executor.
func (g *Goroutines) Bulk(work func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.waiting = append(g.waiting, work)
	if g.workers < cores.Count() {
		g.workers++
		g.start(func() {
			for work := g.next(); work != nil; work = g.next() {
				work()
			}
		})
	}
}

func (g *Goroutines) next() (work func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.waiting) == 0 {
		g.workers--
		return nil
	}
	work, g.waiting[0], g.waiting = g.waiting[0], nil, g.waiting[1:]
	return work
}

// Listen implements Executor.
func (g *Goroutines) Listen(read func()) { g.Go(read) }

// After implements Executor.
func (g *Goroutines) After(d time.Duration, wake func()) (stop func() bool) {
	return time.AfterFunc(d, wake).Stop
}

// Drain implements Executor.
func (g *Goroutines) Drain() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.ended.L = &g.mu
	for g.running > 0 {
		g.ended.Wait()
	}
}
