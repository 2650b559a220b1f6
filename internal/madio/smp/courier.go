package smp

import (
	"slices"

	"github.com/weft-sm/weft/internal/madio/task"
)

// maxVisits bounds the switches that a Fanout works on at once, and so its memory.
const maxVisits = 256

// A Fanout runs visit for each queue, interleaved at their exchanges, and returns when all are done.
type Fanout func(queues []int32, visit func(queue int32, x Exchange))

// A Courier connects one actor's tasks to the pipeline. A task sends its next batch only when the
// last one has come back, which is the credit that keeps queues short however much work there is.
type Courier struct {
	// Submit passes a batch to the pipeline.
	Submit func(*Batch)
	// BatchSize returns the most ops that a batch may hold.
	BatchSize func() int

	waiting map[*Batch]*task.Task
}

// Return resumes the task that waits for a batch. Batches of cancelled tasks are ignored.
func (c *Courier) Return(b *Batch) {
	if t := c.waiting[b]; t != nil {
		delete(c.waiting, b)
		t.Resume()
	}
}

// Exchange returns the Exchange for a task. Its batches are stamped like the template.
func (c *Courier) Exchange(t *task.Task, template Batch) Exchange {
	if c.waiting == nil {
		c.waiting = map[*Batch]*task.Task{}
	}
	b := &template
	returned := func() bool { return c.waiting[b] == nil }
	return func(ops []Op) {
		defer delete(c.waiting, b)
		for len(ops) > 0 {
			size := min(len(ops), c.BatchSize())
			b.Ops, ops, c.waiting[b] = ops[:size], ops[size:], t
			c.Submit(b)
			t.Wait(returned)
			// A device that has stopped answering is not waited for again in every batch.
			if last := &b.Ops[size-1]; last.Lost && !slices.ContainsFunc(ops, func(op Op) bool { return op.Target != last.Target }) {
				for i := range ops {
					ops[i].Lost = true
				}
				return
			}
		}
	}
}

// Fanout returns the Fanout for a task, which its actor must resume after each Return.
func (c *Courier) Fanout(parent *task.Task, template Batch) Fanout {
	return func(queues []int32, visit func(int32, Exchange)) {
		workers := make([]*task.Task, min(len(queues), maxVisits))
		running := len(workers)
		defer func() {
			for _, w := range workers {
				w.Cancel()
			}
		}()
		for i := range workers {
			workers[i] = task.New(func(t *task.Task) {
				for len(queues) > 0 {
					batch := template
					batch.Switch, queues = queues[0], queues[1:]
					visit(batch.Switch, c.Exchange(t, batch))
				}
				running--
			})
			workers[i].Resume()
		}
		parent.Wait(func() bool { return running == 0 })
	}
}
