package sim

import (
	"time"

	"github.com/weft-sm/weft/hw/mad"
)

// kernelWindows is how many of one transport's requests Linux lets go unanswered, by class.
var kernelWindows = map[mad.Class]int{mad.ClassDirected: 128, mad.ClassLIDRouted: 128, mad.ClassSA: 16}

// A window is the requests of one class that a transport waits for.
type window struct {
	size int
	// unanswered holds the timer of each request, by transaction ID.
	unanswered map[uint64]*packet
	held       []heldRequest
	// uncounted holds the RMPP requests, which take no room.
	uncounted map[uint64]bool
}

type heldRequest struct {
	*packet
	timeout time.Duration
}

// window returns the one in which a request counts, or nil.
func (c *client) window(m mad.MAD, timeout time.Duration) *window {
	size := kernelWindows[m.Class()]
	if !c.fabric.kernelWindow || c.raw || timeout == 0 || size == 0 || isRMPP(m) && m.Method().IsResponse() {
		return nil
	}
	if c.windows[m.Class()] == nil {
		c.windows[m.Class()] = &window{size: size, unanswered: map[uint64]*packet{}, uncounted: map[uint64]bool{}}
	}
	if isRMPP(m) {
		c.windows[m.Class()].uncounted[m.TID()] = true
		return nil
	}
	return c.windows[m.Class()]
}

// release sends the held requests for which there is room. Only then does their time begin to run.
func (f *Fabric) release(w *window, now time.Duration) {
	for ; len(w.held) > 0 && len(w.unanswered) < w.size; w.held = w.held[1:] {
		r := w.held[0]
		tid, timer := r.mad.TID(), newPacket(r.mad)
		w.unanswered[tid], r.time, timer.time = timer, now, now+r.timeout
		f.then(r.packet, (*Fabric).depart)
		f.then(timer, func(f *Fabric, timer *packet) {
			if w.unanswered[tid] == timer { // and not a later request with the same ID
				delete(w.unanswered, tid)
				f.release(w, timer.time)
			}
			timer.free()
		})
	}
}

// expects frees the place of a response's request, and reports whether that was still waited for.
func (c *client) expects(response *packet) bool {
	w := c.windows[response.mad.Class()]
	if w == nil {
		return true
	}
	tid := response.mad.TID()
	expected := w.unanswered[tid] != nil || w.uncounted[tid]
	delete(w.unanswered, tid)
	delete(w.uncounted, tid)
	c.fabric.release(w, response.time)
	return expected
}
