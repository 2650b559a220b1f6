// Package simulation runs real managers, hosts and a fabric in one thread, through faults, and judges
// them all the while. One seed decides the fabric, the options, the faults and the order of every
// message and timer, so a run can be repeated exactly.
//
// It needs a testing/synctest bubble, whose clock it advances.
package simulation

import (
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
	// queue is sorted, with the next work last. Nearly all new work is due before the timers that wait there.
	queue []*work
	// now is the simulated time. The bubble's clock is slow to move, and catches up only for work that reads it.
	now, clock time.Duration
	// after is called after each piece of work, and ends the run by returning false.
	after func() bool
}

type work struct {
	due time.Duration
	// run is nil once the work is done or cancelled.
	run func()
	// ofFabric means that it goes by the scheduler's time.
	ofFabric bool
}

func (s *scheduler) add(d time.Duration, run func()) *work {
	w, place := &work{due: s.now + d, run: run}, len(s.queue)
	for place > 0 && s.queue[place-1].due <= w.due {
		place--
	}
	s.queue = slices.Insert(s.queue, place, w)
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

func (s *scheduler) afterInFabric(d time.Duration, wake func()) (stop func() bool) {
	w := s.add(d, wake)
	w.ofFabric = true
	return w.cancel
}

func (s *scheduler) elapsed() time.Duration { return s.now }

// pass runs all that falls due within a time.
func (s *scheduler) pass(d time.Duration) {
	defer s.setClock()
	end := s.now + d
	for len(s.queue) > 0 && s.queue[len(s.queue)-1].due <= end {
		w := s.queue[len(s.queue)-1]
		s.queue = s.queue[:len(s.queue)-1]
		if w.run == nil {
			continue
		}
		if s.now = max(s.now, w.due); !w.ofFabric {
			s.setClock()
		}
		w.do()
		if !s.after() {
			return
		}
	}
	s.now = end
}

func (s *scheduler) setClock() {
	time.Sleep(s.now - s.clock)
	s.clock = s.now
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
	e.pending = slices.DeleteFunc(e.pending, func(w *work) bool { return w.run == nil })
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
	p.inbox = slices.Delete(p.inbox, 0, count)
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
