package umad

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
)

const (
	rmppFlagsOffset = 26
	rmppActive      = 0x01
	// rmppRetries is how often the kernel resends a table's unacknowledged segments, 2 s apart.
	rmppRetries = 3
)

func (t *transport) Send(packets []hw.Packet) (first error) {
	t.sending.Lock()
	defer t.sending.Unlock()
	for i := range packets {
		err := t.send(&packets[i])
		if isRemoval(err) || errors.Is(err, os.ErrClosed) {
			return t.ended(err)
		}
		first = cmp.Or(first, err)
	}
	return first
}

func (t *transport) send(p *hw.Packet) error {
	m := p.MAD
	if err := m.Check(); err != nil {
		return err
	}
	agent, ok := t.agents[m.Class()]
	segmented := m.Class() == mad.ClassSA && m[rmppFlagsOffset]&rmppActive != 0
	switch {
	case !ok:
		return fmt.Errorf("%v has no agent for class %#x", t.port, m.Class())
	case len(m) > mad.Size && !segmented:
		return fmt.Errorf("an SA message of %d bytes lacks the RMPP Active flag", len(m))
	}

	// A table of many megabytes gets a buffer that is not kept.
	message := append(t.out[:headerSize], m...)
	h := headerOf(message)
	*h = header{agent: agent, timeoutMS: milliseconds(p.Timeout)}
	h.setPeer(p.Peer)
	if segmented && m.Method().IsResponse() {
		h.retries = rmppRetries
	}

	_, err := t.deviceFor(m.Class()).file.Write(message)
	if errors.Is(err, unix.EINVAL) && m.Class() == mad.ClassSA && m.Method().IsResponse() {
		return nil // the client asked again while our first answer is still on its way
	}
	if err != nil {
		return fmt.Errorf("%v refused a MAD of class %#x for LID %d: %w", t.port, m.Class(), p.Peer.LID, err)
	}
	return nil
}

// milliseconds rounds up, since the kernel discards the response to a request with timeout 0.
func milliseconds(d time.Duration) uint32 {
	return uint32((min(max(d, 0), math.MaxInt32*time.Millisecond) + time.Millisecond - 1) / time.Millisecond)
}
