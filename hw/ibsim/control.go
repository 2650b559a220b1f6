package ibsim

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/internal/simwire"
	"github.com/weft-sm/weft/hw/mad"
)

const (
	commandTimeout = 10 * time.Second
	// Other clients name their sockets by process ID, and Linux keeps those below this.
	firstClientID = 1 << 22
)

var errRefused = errors.New("ibsim refused the request")

func (t *transport) attach(host string) (err error) {
	host = cmp.Or(host, os.Getenv("SIM_HOST"))
	if len(host) > simwire.MaxHostName {
		return fmt.Errorf("ibsim takes node names of at most %d bytes, and %q is longer", simwire.MaxHostName, host)
	}
	id := firstClientID + rand.Uint32N(math.MaxInt32-firstClientID)
	if t.control, err = bind(t.base.ClientControl(id)); err != nil {
		return t.failure(err)
	}
	// ibsim exits if this socket is missing when it is asked to connect.
	if t.data, err = bind(t.base.ClientData(id)); err != nil {
		return t.failure(err)
	}
	if err := connect(t.control, t.base.ServerControl()); err != nil {
		return t.failure(err)
	}
	reply, err := t.command(simwire.Connect, simwire.Hello{ID: id, Host: host}.Encode())
	if errors.Is(err, errRefused) {
		return fmt.Errorf("ibsim at socket %q has no node %q, or has %d clients already", t.base, host, simwire.Slots)
	} else if err != nil {
		return err
	}
	t.slot = reply.Hello().ID
	if err := connect(t.data, t.base.ServerData(t.slot)); err != nil {
		return t.failure(err)
	}
	return t.identify(reply.Hello().Host)
}

// identify learns the local port. ibsim numbers a port's GUID up from its node's.
func (t *transport) identify(host string) error {
	node, err := t.command(simwire.GetNodeInfo, nil)
	if err != nil {
		return err
	}
	port, err := t.command(simwire.GetPortInfo, nil)
	if err != nil {
		return err
	}
	number := (*mad.PortInfo)(port.Data()).LocalPort()
	t.local = hw.LocalPort{
		Name:       fmt.Sprintf("ibsim node %q port %d", host, number),
		GUID:       (*mad.NodeInfo)(node.Data()).GUID() + uint64(number),
		Number:     number,
		MaxMessage: mad.Size,
	}
	return nil
}

// detach clears IsSM first, because ibsim would leave it set. It would also clear another client's.
func (t *transport) detach() error {
	if t.isSM.Load() {
		if _, err := t.command(simwire.SetIsSM, simwire.EncodeFlag(false)); err != nil {
			return err
		}
	}
	_, err := t.command(simwire.Disconnect, nil)
	return err
}

// command makes one exchange on the control socket.
func (t *transport) command(command simwire.Command, data []byte) (*simwire.Control, error) {
	t.commanding.Lock()
	defer t.commanding.Unlock()
	message, sent := simwire.NewControl(command, t.slot, data), false
	for deadline := time.Now().Add(commandTimeout); time.Now().Before(deadline); {
		var err error
		if !sent {
			err = unix.Send(t.control, message[:], unix.MSG_DONTWAIT)
			sent = err == nil
		}
		if sent {
			_, _, err = unix.Recvfrom(t.control, message[:], unix.MSG_DONTWAIT)
		}
		switch {
		case err == nil && message.Command() == simwire.Refused:
			return nil, errRefused
		case err == nil && message.Command() == command:
			return message, nil
		case isPeerGone(err), t.isGone():
			return nil, t.gone()
		case err != nil && !isTransient(err):
			return nil, t.failure(err)
		}
		t.await(t.control, unix.POLLIN)
	}
	return nil, fmt.Errorf("ibsim at socket %q gave no answer in %v", t.base, commandTimeout)
}

// isGone probes the simulator, since a datagram socket is not told when its peer exits.
func (t *transport) isGone() bool { return isPeerGone(unix.Send(t.control, nil, unix.MSG_DONTWAIT)) }
