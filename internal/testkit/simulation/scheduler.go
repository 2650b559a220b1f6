// Package simulation runs real managers, hosts and a fabric in one thread, through faults, and judges
// them all the while. One seed decides the fabric, the options, the faults and the order of every
// message and timer, so a run can be repeated exactly.
//
// It needs a testing/synctest bubble, whose clock it advances.
package simulation

import (
	"cmp"
	"container/heap"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/madio/task"
)

// A scheduler runs everything, one piece of work at a time.
type scheduler struct {
	random *rand.Rand
	queue  workQueue
	last   uint64
	// after is called after each piece of work, and ends the run by returning false.
	after func() bool
}

type work struct {
	due    time.Time
	number uint64
	// run is nil once the work is done or cancelled.
	run func()
}

func (s *scheduler) add(d time.Duration, run func()) *work {
	s.last++
	w := &work{time.Now().Add(d), s.last, run}
	heap.Push(&s.queue, w)
	return w
}

func (w *work) cancel() bool {
	waiting := w.run != nil
	w.run = nil
	return waiting
}

func (w *work) do() {
	if run := w.run; w.cancel() {
		run()
	}
}

// After is time.AfterFunc.
func (s *scheduler) After(d time.Duration, wake func()) (stop func() bool) {
	return s.add(d, wake).cancel
}

// pass runs all that falls due within a time.
func (s *scheduler) pass(d time.Duration) {
	end := time.Now().Add(d)
	for len(s.queue) > 0 && !s.queue[0].due.After(end) {
		w := heap.Pop(&s.queue).(*work)
		if w.run == nil {
			continue
		}
		time.Sleep(time.Until(w.due))
		w.do()
		if !s.after() {
			return
		}
	}
	time.Sleep(time.Until(end))
}

// delay is how long work waits for a processor: mostly not long, and sometimes as on a busy machine.
func (s *scheduler) delay() time.Duration {
	longest := 20 * time.Microsecond
	if s.random.IntN(200) == 0 {
		longest = 3 * time.Millisecond
	}
	return time.Duration(s.random.Int64N(int64(longest)))
}

// An executor is one process's share of the scheduler. It implements process.Executor.
type executor struct {
	*scheduler
	pending []*work
	// reader is the task that waits in the port's Receive.
	reader *task.Task
}

func (e *executor) Go(run func()) {
	for len(e.pending) > 0 && e.pending[0].run == nil {
		e.pending = e.pending[1:]
	}
	e.pending = append(e.pending, e.add(e.delay(), run))
}

func (e *executor) Bulk(run func()) { e.Go(run) }

func (e *executor) Listen(read func()) {
	e.reader = task.New(func(*task.Task) { read() })
	e.wakeReader()
}

func (e *executor) wakeReader() { e.Go(func() { e.reader.Resume() }) }

func (e *executor) Drain() {
	for len(e.pending) > 0 {
		w := e.pending[0]
		e.pending = e.pending[1:]
		w.do()
	}
}

// A port is a transport whose Receive suspends its executor's reader.
type port struct {
	hw.Transport
	executor *executor
	inbox    []hw.Packet
	err      error
}

func openPort(f *sim.Fabric, at topology.End, e *executor) (p *port, err error) {
	p = &port{executor: e}
	p.Transport, err = f.AttachFunc(at, func(packet hw.Packet) {
		packet.MAD = slices.Clone(packet.MAD)
		if p.inbox = append(p.inbox, packet); len(p.inbox) == 1 {
			e.wakeReader()
		}
	})
	return p, err
}

func (p *port) Receive(packets []hw.Packet) (int, error) {
	p.executor.reader.Wait(func() bool { return len(p.inbox) > 0 || p.err != nil })
	count := copy(packets, p.inbox)
	p.inbox = p.inbox[count:]
	return count, p.err
}

// fail makes Receive return an error from now on.
func (p *port) fail(err error) {
	p.err = err
	p.executor.wakeReader()
}

func (p *port) Close() error {
	p.fail(hw.ErrClosed)
	return p.Transport.Close()
}

type workQueue []*work

func (q workQueue) Len() int      { return len(q) }
func (q workQueue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q *workQueue) Push(w any)   { *q = append(*q, w.(*work)) }

func (q workQueue) Less(i, j int) bool {
	return cmp.Or(q[i].due.Compare(q[j].due), cmp.Compare(q[i].number, q[j].number)) < 0
}

func (q *workQueue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
