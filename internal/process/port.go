package process

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/internal/sm/discovery"
)

// A Port is a transport that outlives its device. It has IsSM for as long as it is open.
// When Receive fails, call Reopen.
type Port struct {
	open   func() (hw.Transport, error)
	closed atomic.Bool

	mu      sync.Mutex
	current hw.Transport
	local   hw.LocalPort
}

// OpenPort opens the local port for the first time.
func OpenPort(open func() (hw.Transport, error)) (*Port, error) {
	t, err := openAsManager(open, 0)
	if err != nil {
		return nil, err
	}
	return &Port{open: open, current: t, local: t.LocalPort()}, nil
}

func (p *Port) transport() hw.Transport {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.current
}

// Send fails while the device is away.
func (p *Port) Send(packets []hw.Packet) error { return p.transport().Send(packets) }

// Receive is for the one goroutine that also calls Reopen.
func (p *Port) Receive(packets []hw.Packet) (int, error) { return p.transport().Receive(packets) }

// LocalPort describes the port as it was first opened.
func (p *Port) LocalPort() hw.LocalPort { return p.local }

// Closed reports whether Close has been called.
func (p *Port) Closed() bool { return p.closed.Load() }

// Reopen tries to open the same port again.
func (p *Port) Reopen() (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.Closed() {
		return hw.ErrClosed
	}
	p.current.Close()
	t, err := openAsManager(p.open, p.local.GUID)
	if err == nil {
		p.current = t
	}
	return err
}

// openAsManager opens the port with a GUID, or with 0 any, and sets its IsSM.
func openAsManager(open func() (hw.Transport, error), guid uint64) (hw.Transport, error) {
	t, err := open()
	if err != nil {
		return nil, err
	}
	switch local := t.LocalPort(); {
	case guid != 0 && local.GUID != guid:
		err = errors.New("only another port is present, which may belong to another fabric")
	case local.Planes > 1:
		err = fmt.Errorf("%w: %s (%#016x) is one of %d planes", discovery.ErrPlanarized, local.Name, local.GUID, local.Planes)
	default:
		err = t.SetIsSM(true)
	}
	if err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// Close releases the port for good.
func (p *Port) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed.Store(true)
	return p.current.Close()
}
