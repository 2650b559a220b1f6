package process

import (
	"errors"
	"sync"
	"time"

	"github.com/weft-sm/weft/hw"
)

// reopenInterval is how often a device that has gone is looked for.
const reopenInterval = 500 * time.Millisecond

// A Port is a transport that outlives its device. When Receive fails, call Reopen.
type Port struct {
	open   func() (hw.Transport, error)
	closed chan struct{}

	mu      sync.Mutex
	current hw.Transport
	local   hw.LocalPort
	isSM    bool
}

// OpenPort opens the local port for the first time.
func OpenPort(open func() (hw.Transport, error)) (*Port, error) {
	t, err := open()
	if err != nil {
		return nil, err
	}
	return &Port{open: open, closed: make(chan struct{}), current: t, local: t.LocalPort()}, nil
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

// SetIsSM sets the capability now, and again whenever the device comes back.
func (p *Port) SetIsSM(on bool) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.isSM = on
	return p.current.SetIsSM(on)
}

// Done is closed by Close.
func (p *Port) Done() <-chan struct{} { return p.closed }

// Closed reports whether Close has been called.
func (p *Port) Closed() bool {
	select {
	case <-p.closed:
		return true
	default:
		return false
	}
}

// Reopen waits until the same port can be opened again, and tells failed why it cannot yet.
// It returns false once the Port is closed.
func (p *Port) Reopen(failed func(error)) bool {
	p.transport().Close()
	for {
		select {
		case <-p.closed:
			return false
		case <-time.After(reopenInterval):
		}
		t, err := p.open()
		if err == nil {
			if err = p.adopt(t); err == nil {
				return true
			}
			t.Close()
		}
		failed(err)
	}
}

func (p *Port) adopt(t hw.Transport) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.Closed():
		return hw.ErrClosed
	case t.LocalPort().GUID != p.local.GUID:
		return errors.New("only another port is present, which may belong to another fabric")
	}
	p.current = t
	return t.SetIsSM(p.isSM)
}

// Close releases the port for good.
func (p *Port) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.Closed() {
		return nil
	}
	close(p.closed)
	return p.current.Close()
}
