// Package server lets other programs attach to an embedded fabric through ibsim's socket protocol.
//
// Those programs expect a kernel beneath them, so the server plays its part: it retries requests,
// returns those that stay unanswered, and clears IsSM when a client dies.
package server

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-sm/weft/hw/internal/simwire"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
)

// reapInterval is how often clients are checked for life.
const reapInterval = 100 * time.Millisecond

// Options configure a Server.
type Options struct {
	// Socket is the socket name. Empty means $IBSIM_SOCKNAME, or else "sim".
	Socket string
	// Locate gives the end port for the node that a client names. The name may be empty.
	Locate func(name string) (topology.End, error)
	// Timeout is how long each try of a request waits, and Retries how many follow the first.
	Timeout time.Duration
	Retries int
	// Punctual spends processor time to keep delays of under a millisecond,
	// which Go's timers round up in an idle process.
	Punctual bool
}

// A Server serves one fabric to at most ten clients at a time.
type Server struct {
	fabric  *sim.Fabric
	options Options
	base    simwire.Base
	control *net.UnixConn
	slots   []*slot
	done    chan struct{}
	workers sync.WaitGroup
}

// Listen opens all the sockets and serves them until Close.
func Listen(fabric *sim.Fabric, options Options) (*Server, error) {
	if options.Locate == nil || options.Timeout <= 0 {
		return nil, errors.New("a simulator server needs Locate and a Timeout")
	}
	s := &Server{fabric: fabric, options: options, base: simwire.BaseOr(options.Socket), done: make(chan struct{})}
	if err := s.open(); err != nil {
		s.closeSockets()
		if errors.Is(err, unix.EADDRINUSE) {
			return nil, fmt.Errorf("another simulator uses the socket name %q; choose a new IBSIM_SOCKNAME", s.base)
		}
		return nil, err
	}
	for _, slot := range s.slots {
		s.workers.Go(slot.relayFromClient)
	}
	go s.serveControl()
	return s, nil
}

func (s *Server) open() (err error) {
	listen := func(name string) (*net.UnixConn, error) {
		return net.ListenUnixgram("unixgram", &net.UnixAddr{Name: name})
	}
	for number := range uint32(simwire.Slots) {
		socket, err := listen(s.base.ServerData(number))
		if err != nil {
			return err
		}
		s.slots = append(s.slots, &slot{number: number, socket: socket})
	}
	s.control, err = listen(s.base.ServerControl())
	return err
}

func (s *Server) closeSockets() {
	for _, slot := range s.slots {
		slot.socket.Close()
	}
}

// Close detaches every client. It leaves the fabric running.
func (s *Server) Close() error {
	err := s.control.Close()
	<-s.done
	s.closeSockets()
	s.workers.Wait()
	return err
}

// serveControl is the only goroutine that fills and frees slots.
func (s *Server) serveControl() {
	defer close(s.done)
	var buffer [simwire.ControlSize + 1]byte
	for nextReap := time.Now(); ; {
		if now := time.Now(); !now.Before(nextReap) {
			s.reap()
			nextReap = now.Add(reapInterval)
		}
		_ = s.control.SetDeadline(nextReap) // if the socket is closed, the read says so
		n, from, err := s.control.ReadFromUnix(buffer[:])
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
		if message := (*simwire.Control)(buffer[:]); n == simwire.ControlSize && from != nil && message.Valid() {
			if s.perform(message) != nil {
				message.SetCommand(simwire.Refused)
			}
			_ = s.control.SetDeadline(time.Now().Add(reapInterval))
			// Package net has cut the name's closing NUL. A client that misses its reply is reaped.
			_, _ = s.control.WriteToUnix(message[:], &net.UnixAddr{Net: from.Net, Name: from.Name + "\x00"})
		}
	}
	for _, slot := range s.slots {
		slot.release()
	}
}

// reap frees the slots of clients whose sockets are gone. Connecting tells, and disturbs nobody.
func (s *Server) reap() {
	for _, slot := range s.slots {
		if c := slot.client.Load(); c != nil && errors.Is(slot.connect(c.socketName), unix.ECONNREFUSED) {
			slot.release()
		}
	}
}

var errNoSlot = errors.New("no such slot")

func (s *Server) perform(message *simwire.Control) error {
	if message.Command() == simwire.Connect {
		return s.admit(message)
	}
	if message.Slot() >= simwire.Slots {
		return errNoSlot
	}
	slot := s.slots[message.Slot()]
	switch c := slot.client.Load(); {
	case c == nil:
		return errNoSlot
	case message.Command() == simwire.Disconnect:
		slot.release()
		return nil
	case message.Command() == simwire.SetIsSM:
		return c.transport.SetIsSM(message.Flag())
	default:
		return s.describe(c, message.Command(), message.Data())
	}
}

func (s *Server) admit(message *simwire.Control) error {
	hello := message.Hello()
	at, err := s.options.Locate(hello.Host)
	if err != nil {
		return err
	}
	s.reap()
	for _, slot := range s.slots {
		if slot.client.Load() != nil {
			continue
		}
		name := s.base.ClientData(hello.ID)
		if err := slot.connect(name); err != nil {
			return err
		}
		transport, err := s.fabric.Attach(at)
		if err != nil {
			return err
		}
		slot.occupy(&client{at: at, socketName: name, transport: transport, options: &s.options})
		if err := transport.SetIsSM(hello.IsSM); err != nil {
			slot.release()
			return err
		}
		description := s.fabric.Read(at, mad.AttrNodeDescription, 0)
		copy(message.Data()[:], simwire.Hello{ID: slot.number, QP: hello.QP, Host: string(description[:])}.Encode())
		return nil
	}
	return errNoSlot
}

// describe answers the questions from which a client builds its imitation of sysfs.
func (s *Server) describe(c *client, command simwire.Command, reply *[mad.DataSize]byte) error {
	node := (*mad.NodeInfo)(s.fabric.Read(c.at, mad.AttrNodeInfo, 0))
	port := s.fabric.PortInfo(c.at)
	// Clients add the port's number to this to get its GUID.
	guid := node.PortGUID() - uint64(c.at.Port)
	be, native := binary.BigEndian, binary.NativeEndian
	clear(reply[:])
	switch command {
	case simwire.GetNodeInfo:
		*reply = *node
		be.PutUint64(reply[12:], guid)
	case simwire.GetPortInfo:
		port.SetMKey(0)
		*reply = *port
		reply[28] = c.at.Port // LocalPortNum
	case simwire.GetPKeys:
		for i, key := range s.fabric.PKeys(c.at) {
			if 2*i < len(reply) {
				be.PutUint16(reply[2*i:], key)
			}
		}
	case simwire.GetVendor:
		native.PutUint32(reply[0:], node.VendorID())
		native.PutUint32(reply[4:], uint32(node.DeviceID()))
	case simwire.GetPort:
		native.PutUint16(reply[0:], port.LID())
		reply[2] = byte(port.State())
	case simwire.GetGID:
		be.PutUint64(reply[0:], port.Prefix())
		be.PutUint64(reply[8:], guid)
	case simwire.GetGUID:
		be.PutUint64(reply[0:], guid)
	default:
		return errors.ErrUnsupported
	}
	return nil
}
