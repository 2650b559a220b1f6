package umad

import (
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft-sm/weft/hw/mad"
)

// An agent claims a class's unsolicited methods on a port. Responses need no claim.
type agent struct {
	name    string
	class   mad.Class
	methods []mad.Method
}

// getTraceTable is claimed so that it can be refused: the kernel would leave it unanswered.
const getTraceTable mad.Method = 0x13

var smpMethods = []mad.Method{mad.Get, mad.Set, mad.Trap, mad.TrapRepress}

var managerAgents = []agent{
	{"directed-route SMP", mad.ClassDirected, smpMethods},
	{"LID-routed SMP", mad.ClassLIDRouted, smpMethods},
	{"SA", mad.ClassSA, []mad.Method{mad.Get, mad.Set, mad.GetTable, getTraceTable, mad.GetMulti, mad.Delete}},
	{"performance", mad.ClassPerformance, nil},
	{"congestion control", mad.ClassCongestion, nil},
}

// askingAgents can send whatever a manager's can, and receive only the responses.
func askingAgents() (agents []agent) {
	for _, a := range managerAgents {
		agents = append(agents, agent{name: a.name, class: a.class})
	}
	return agents
}

func (a agent) registration() *registration {
	r := &registration{class: uint8(a.class), classVersion: a.class.Version()}
	if !a.class.IsSMP() {
		r.qp = 1
	}
	if a.class == mad.ClassSA {
		r.rmppVersion = 1
	}
	for _, method := range a.methods {
		r.methods[method/64] |= 1 << (method % 64)
	}
	return r
}

func registerAgent(fd uintptr, r *registration) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, fd, ioctlRegisterAgent2, uintptr(unsafe.Pointer(r))); errno != 0 {
		return errno
	}
	return nil
}

func (t *transport) register(a agent, ioctl func(uintptr, *registration) error) error {
	r, d := a.registration(), t.deviceFor(a.class)
	var refusal error
	if err := d.raw.Control(func(fd uintptr) { refusal = ioctl(fd, r) }); err != nil {
		return err
	}
	if refusal != nil {
		return t.explain(fmt.Sprintf("%s refused the %s agent", d.file.Name(), a.name), refusal, registrationRemedy(refusal))
	}
	t.agents[a.class] = r.id
	return nil
}

func registrationRemedy(err error) string {
	switch {
	case errors.Is(err, unix.EINVAL):
		return "another subnet manager probably runs on this port: stop it, or choose another port with -g"
	case errors.Is(err, unix.EPROTONOSUPPORT):
		return "the port lacks a management queue pair, as virtual functions and RoCE ports do: choose a physical InfiniBand port with -g"
	case errors.Is(err, unix.EACCES), errors.Is(err, unix.EPERM):
		return "a security policy forbids managing this subnet: check SELinux's infiniband_endport rules"
	}
	return "check that this is the ib_umad device of Linux 3.17 or later, and read the kernel's log"
}
