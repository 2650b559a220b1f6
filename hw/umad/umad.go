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
	"slices"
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
	// ReadOnly claims no requests, so that a subnet manager may have the port too. See hw.ReadOnly.
	ReadOnly bool
}

// A kernel is where the package meets Linux.
type kernel struct {
	sysfs, devices string
	openFile       func(string, int, fs.FileMode) (*os.File, error)
	registerAgent  func(fd uintptr, r *registration) error
}

var linux = kernel{sysfs: "/sys", devices: "/dev/infiniband", openFile: os.OpenFile, registerAgent: registerAgent}

// A device is the open ib_umad file of a port.
type device struct {
	port
	file *os.File
	raw  syscall.RawConn
}

type transport struct {
	kernel kernel
	port   pair
	// smi carries SMPs, and gsi all else. They are the same unless the adapter splits them.
	smi, gsi *device
	// files holds theirs, and last the one that is ready when either is.
	files  []*os.File
	ready  syscall.RawConn
	agents map[mad.Class]uint32

	sending sync.Mutex
	out     []byte
	in      reader

	mu     sync.Mutex
	issm   *os.File // open while IsSM is set
	closed bool
}

// Open claims a port for subnet management and administration, and for asking for performance
// counters. Where there is no such port, the error matches hw.ErrGone. On an adapter that has one
// device for SMPs and another for other MADs, it opens both.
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
	if !options.ReadOnly {
		return k.openPort(pairOf(ports, p), managerAgents)
	}
	t, err := k.openPort(pairOf(ports, p), askingAgents())
	if err != nil {
		return nil, err
	}
	return hw.ReadOnly(t), nil
}

func (k kernel) openPort(p pair, agents []agent) (hw.Transport, error) {
	t := &transport{kernel: k, port: p, agents: map[mad.Class]uint32{}, out: make([]byte, headerSize+mad.Size)}
	err := t.openDevices()
	for i := 0; i < len(agents) && err == nil; i++ {
		err = t.register(agents[i], k.registerAgent)
	}
	if err != nil {
		return nil, errors.Join(err, t.closeFiles())
	}
	t.in.init(t.smi, t.gsi)
	return t, nil
}

func (t *transport) openDevices() (err error) {
	if t.smi, err = t.openUMAD(t.port.port); err != nil {
		return err
	}
	if t.gsi, t.ready = t.smi, t.smi.raw; t.port.gsi == t.port.port {
		return nil
	}
	if t.gsi, err = t.openUMAD(t.port.gsi); err != nil {
		return err
	}
	return t.watchBoth()
}

func (t *transport) openUMAD(p port) (d *device, err error) {
	d = &device{port: p}
	if d.file, err = t.openDevice("umad" + p.index); err != nil {
		return nil, err
	}
	t.files = append(t.files, d.file)
	d.raw, err = d.file.SyscallConn()
	return d, err
}

// deviceFor returns the one that carries a class.
func (t *transport) deviceFor(class mad.Class) *device {
	if class.IsSMP() {
		return t.smi
	}
	return t.gsi
}

func (t *transport) closeFiles() (err error) {
	for _, file := range slices.Backward(t.files) {
		err = errors.Join(err, file.Close())
	}
	return err
}

// openDevice never blocks: without O_NONBLOCK, opening issm waits for its holder to leave.
func (t *transport) openDevice(name string) (*os.File, error) {
	path := filepath.Join(t.kernel.devices, name)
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
	return hw.LocalPort{Name: t.port.String(), GUID: t.port.guid, Number: t.port.number, Planes: t.port.planes}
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
		t.issm, err = t.openDevice("issm" + t.port.index)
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
	return errors.Join(t.releaseIsSM(), t.closeFiles())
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
