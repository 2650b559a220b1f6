// Package umad is a transport through a real InfiniBand port, by Linux's ib_umad device.
//
// The kernel segments and reassembles long SA messages, and reports most lost requests.
package umad

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/internal/gone"
	"github.com/weft-sm/weft/hw/mad"
)

// Options choose the port.
type Options struct {
	// GUID is a port GUID. Zero means the first InfiniBand port with a link, or else the first.
	GUID uint64
}

// A kernel is where the package meets Linux.
type kernel struct {
	sysfs, devices string
	openFile       func(string, int, fs.FileMode) (*os.File, error)
	registerAgent  func(fd uintptr, r *registration) error
}

var linux = kernel{sysfs: "/sys", devices: "/dev/infiniband", openFile: os.OpenFile, registerAgent: registerAgent}

type transport struct {
	kernel kernel
	port   port
	file   *os.File
	raw    syscall.RawConn
	agents map[mad.Class]uint32

	sending sync.Mutex
	out     []byte
	in      reader

	mu     sync.Mutex
	issm   *os.File // open while IsSM is set
	closed bool
}

// Open claims a port for subnet management and administration, and for asking for performance
// counters. Where there is no such port, the error matches hw.ErrGone.
func Open(options Options) (hw.Transport, error) { return linux.open(options) }

// GUIDs returns those of this host's RDMA ports.
func GUIDs() (guids []uint64, err error) {
	ports, err := listPorts(linux.sysfs)
	for _, p := range ports {
		guids = append(guids, p.guid)
	}
	return guids, err
}

func (k kernel) open(options Options) (hw.Transport, error) {
	ports, err := listPorts(k.sysfs)
	if err != nil {
		return nil, err
	}
	p, err := choosePort(ports, options.GUID)
	if err != nil {
		return nil, err
	}
	return k.openPort(p, managerAgents)
}

func (k kernel) openPort(p port, agents []agent) (_ hw.Transport, err error) {
	t := &transport{kernel: k, port: p, agents: map[mad.Class]uint32{}, out: make([]byte, headerSize+mad.Size)}
	t.in.init()
	if t.file, err = t.openDevice("umad"); err != nil {
		return nil, err
	}
	t.raw, err = t.file.SyscallConn()
	for i := 0; i < len(agents) && err == nil; i++ {
		err = t.register(agents[i], k.registerAgent)
	}
	if err != nil {
		return nil, errors.Join(err, t.file.Close())
	}
	return t, nil
}

// openDevice never blocks: without O_NONBLOCK, opening issm waits for its holder to leave.
func (t *transport) openDevice(kind string) (*os.File, error) {
	path := filepath.Join(t.kernel.devices, kind+t.port.index)
	file, err := t.kernel.openFile(path, os.O_RDWR|unix.O_NONBLOCK, 0)
	if err == nil {
		return file, nil
	}
	remedy := "read the kernel's log"
	switch {
	case errors.Is(err, fs.ErrPermission):
		remedy = "run as root, or grant access to " + t.kernel.devices + " with a udev rule or the container's device list"
	case errors.Is(err, fs.ErrNotExist):
		remedy = "check that udev made the device, or pass " + t.kernel.devices + " into the container"
	case errors.Is(err, unix.EAGAIN):
		remedy = "another subnet manager holds this port: stop it, or choose another port with -g"
	}
	return nil, t.explain("cannot open "+path, errors.Unwrap(err), remedy)
}

func (t *transport) explain(what string, cause error, remedy string) error {
	errorf := fmt.Errorf
	if isRemoval(cause) || errors.Is(cause, fs.ErrNotExist) {
		errorf = gone.Errorf
	}
	return errorf("%v: %s: %w; %s", t.port, what, cause, remedy)
}

func isRemoval(err error) bool {
	return errors.Is(err, unix.EIO) || errors.Is(err, unix.ENODEV) || errors.Is(err, unix.ENXIO) || errors.Is(err, unix.EPIPE)
}

func (t *transport) LocalPort() hw.LocalPort {
	return hw.LocalPort{Name: t.port.String(), GUID: t.port.guid, Number: t.port.number}
}

func (t *transport) SetIsSM(on bool) (err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.closed:
		return hw.ErrClosed
	case !on:
		return t.releaseIsSM()
	case t.issm == nil:
		t.issm, err = t.openDevice("issm")
	}
	return err
}

func (t *transport) releaseIsSM() (err error) {
	if t.issm != nil {
		err, t.issm = t.issm.Close(), nil
	}
	return err
}

func (t *transport) Close() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return hw.ErrClosed
	}
	t.closed = true
	return errors.Join(t.releaseIsSM(), t.file.Close())
}

// ended explains why the device can no longer be used.
func (t *transport) ended(cause error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return hw.ErrClosed
	}
	return gone.Errorf("%v was removed or reset: %w", t.port, cause)
}
