// Package ibsim is a transport through the ibsim simulator, or any server of its socket protocol.
//
// The protocol has no RMPP, so messages are cut to one MAD, and it carries no SL, P_Key index or GRH.
package ibsim

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/internal/gone"
	"github.com/weft-sm/weft/hw/internal/simwire"
)

// Options say which simulator to attach to, and where.
type Options struct {
	// Socket is the simulator's socket name. Empty means $IBSIM_SOCKNAME, or else "sim".
	Socket string
	// Host is the name or description of a node. Empty means $SIM_HOST, or else the first node.
	Host string
}

// A transport keeps its sockets out of Go's poller, which would make ibsim wake a thread of ours
// for each packet that it reads or writes.
type transport struct {
	base  simwire.Base
	slot  uint32
	local hw.LocalPort

	// inUse is held for reading by every call, so that Close frees no descriptor under one.
	inUse         sync.RWMutex
	closed, isSM  atomic.Bool
	control, data int

	commanding sync.Mutex

	sending sync.Mutex
	out     *simwire.Batch

	receiving sync.Mutex
	in        *simwire.Batch
	backlog   []simwire.Frame
}

// Dial attaches to a running simulator. If there is none, the error wraps hw.ErrGone.
func Dial(options Options) (hw.Transport, error) {
	t := &transport{base: simwire.BaseOr(options.Socket), control: -1, data: -1, in: simwire.NewBatch(), out: simwire.NewBatch()}
	if err := t.attach(options.Host); err != nil {
		return nil, errors.Join(err, t.closeSockets())
	}
	return t, nil
}

func (t *transport) LocalPort() hw.LocalPort { return t.local }

func (t *transport) SetIsSM(on bool) error {
	t.inUse.RLock()
	defer t.inUse.RUnlock()
	if t.closed.Load() {
		return hw.ErrClosed
	}
	_, err := t.command(simwire.SetIsSM, simwire.EncodeFlag(on))
	if err == nil {
		t.isSM.Store(on)
	}
	return err
}

func (t *transport) Close() error {
	if t.closed.Swap(true) {
		return hw.ErrClosed
	}
	err := t.detach()
	if errors.Is(err, hw.ErrGone) {
		err = nil
	}
	err = errors.Join(err, unix.Shutdown(t.data, unix.SHUT_RDWR))
	t.inUse.Lock()
	defer t.inUse.Unlock()
	return errors.Join(err, t.closeSockets())
}

func (t *transport) closeSockets() (err error) {
	for _, fd := range []int{t.control, t.data} {
		if fd >= 0 {
			err = errors.Join(err, unix.Close(fd))
		}
	}
	return err
}

// failure explains an error from either socket.
func (t *transport) failure(err error) error {
	switch {
	case t.closed.Load():
		return hw.ErrClosed
	case isPeerGone(err):
		return t.gone()
	}
	return fmt.Errorf("ibsim at socket %q: %w", t.base, err)
}

func (t *transport) gone() error {
	return gone.Errorf("no ibsim answers at socket %q; start it, or check IBSIM_SOCKNAME", t.base)
}
