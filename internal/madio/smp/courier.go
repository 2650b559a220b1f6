package smp

import (
	"slices"

	"github.com/weft-sm/weft/internal/madio/task"
)

// maxVisits bounds the switches that a Fanout works on at once, and so its memory.
const maxVisits = 256

// A Fanout runs visit for each switch, interleaved at their exchanges, and returns when all are done.
type Fanout func(switches []int32, visit func(sw int32, x Exchange))

// A Courier connects one actor's tasks to the pipeline. A task sends its next batch only when the
// last one has come back, which is the credit that keeps switches short however much work there is.
type Courier struct {
	waiting  map[*Batch]*task.Task
	outgoing []*Batch
}

// Outgoing returns the batches that tasks have made since the last call, for the pipeline.
func (c *Courier) Outgoing() (batches []*Batch) {
	batches, c.outgoing = c.outgoing, nil
	return batches
}

// Return resumes the task that waits for a batch. Batches of cancelled tasks are ignored.
func (c *Courier) Return(b *Batch) {
	if t := c.waiting[b]; t != nil {
		delete(c.waiting, b)
		t.Resume()
	}
}

// Exchange returns the Exchange for a task. Its batches are stamped like the template.
func (c *Courier) Exchange(t *task.Task, template Batch, batchSize int) Exchange {
	if c.waiting == nil {
		c.waiting = map[*Batch]*task.Task{}
	}
	b := &template
	returned := func() bool { return c.waiting[b] == nil }
	return func(ops []Op) {
		defer delete(c.waiting, b)
		for len(ops) > 0 {
			size := min(len(ops), batchSize)
			b.Ops, ops, c.waiting[b] = ops[:size], ops[size:], t
			c.outgoing = append(c.outgoing, b)
			t.Wait(returned)
			// A device that has stopped answering is not waited for again in every batch.
			if last := &b.Ops[size-1]; last.Lost && last.Cause == nil && !slices.ContainsFunc(ops, func(op Op) bool { return op.Target != last.Target }) {
				for i := range ops {
					ops[i].Lost = true
				}
				return
			}
		}
	}
}

// Fanout returns the Fanout for a task, which its actor must resume after each Return.
func (c *Courier) Fanout(parent *task.Task, priority Priority, batchSize int) Fanout {
	return func(switches []int32, visit func(int32, Exchange)) {
		workers := make([]*task.Task, min(len(switches), maxVisits))
		running := len(workers)
		defer func() {
			for _, w := range workers {
				w.Cancel()
			}
		}()
		for i := range workers {
			workers[i] = task.New(func(t *task.Task) {
				for len(switches) > 0 {
					batch := Batch{Priority: priority}
					batch.Switch, switches = switches[0], switches[1:]
					visit(batch.Switch, c.Exchange(t, batch, batchSize))
				}
				running--
			})
			workers[i].Resume()
		}
		parent.Wait(func() bool { return running == 0 })
	}
}
