package umad

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
)

// splitAdapter is a parent device at umad0, and an SMI device of which only the second plane has a link.
// It returns the driver's end of each file that is opened, and the classes registered on it.
func splitAdapter(t *testing.T) (kernel, map[string]*os.File, map[string][]registration) {
	ports := []fakePort{virtual, {"smi0", 1, "InfiniBand", "2: Polling", "0xa650e848"}, {"smi0", 2, "InfiniBand", "5: LinkUp", "0xa650e848"}}
	k := fakeKernel(t, ports...)
	for _, p := range ports {
		gid := fmt.Sprintf("%s/class/infiniband/%s/ports/%d/gids/0", k.sysfs, p.device, p.number)
		must(t, os.WriteFile(gid, []byte("fe80:0000:0000:0000:0002:c903:00a1:b200\n"), 0o644))
	}
	drivers, names, agents := map[string]*os.File{}, map[uintptr]string{}, map[string][]registration{}
	k.openFile = func(path string, _ int, _ fs.FileMode) (*os.File, error) {
		fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
		must(t, err)
		name, driver := filepath.Base(path), os.NewFile(uintptr(fds[1]), "driver")
		drivers[name], names[uintptr(fds[0])] = driver, name
		t.Cleanup(func() { driver.Close() })
		return os.NewFile(uintptr(fds[0]), path), nil
	}
	k.registerAgent = func(fd uintptr, r *registration) error {
		agents[names[fd]] = append(agents[names[fd]], *r)
		return nil
	}
	return k, drivers, agents
}

func TestSplitAdapterCarriesEachClassOnItsDevice(t *testing.T) {
	k, drivers, agents := splitAdapter(t)
	opened, err := k.open(Options{GUID: firstGUID})
	must(t, err)
	if want := (hw.LocalPort{Name: "smi0 port 2", GUID: firstGUID, Number: 2, Planes: 2}); opened.LocalPort() != want {
		t.Errorf("opened %+v", opened.LocalPort())
	}
	for name, qp := range map[string]uint32{"umad2": 0, "umad0": 1} {
		for _, r := range agents[name] {
			if r.qp != qp {
				t.Errorf("class %#x is registered on %s", r.class, name)
			}
		}
	}
	must(t, opened.SetIsSM(true))
	if drivers["issm2"] == nil {
		t.Errorf("IsSM was set through none of the SMI's files: %v", drivers)
	}

	received := make(chan mad.Class)
	go func() {
		defer close(received)
		for packets := make([]hw.Packet, 1); ; received <- packets[0].MAD.Class() {
			if _, err := opened.Receive(packets); err != nil {
				if !errors.Is(err, hw.ErrClosed) {
					t.Error(err)
				}
				return
			}
		}
	}()
	for range 100 { // the reader waits before some, and not before others
		for class, name := range map[mad.Class]string{mad.ClassDirected: "umad2", mad.ClassSA: "umad0", mad.ClassPerformance: "umad0"} {
			must(t, opened.Send([]hw.Packet{{MAD: message(class, mad.Get, mad.Size)}}))
			_, err := drivers[name].Write(written(t, drivers[name]))
			if must(t, err); <-received != class {
				t.Fatalf("class %#x did not come back from %s", class, name)
			}
		}
	}
	must(t, opened.Close())
	<-received
}

func TestReadOnlyPortClaimsNothing(t *testing.T) {
	k, drivers, agents := splitAdapter(t)
	opened, err := k.open(Options{ReadOnly: true})
	must(t, err)
	defer opened.Close()
	for _, r := range append(agents["umad0"], agents["umad2"]...) {
		if r.methods != [2]uint64{} {
			t.Errorf("class %#x claims methods %#x", r.class, r.methods)
		}
	}
	set := []hw.Packet{{MAD: message(mad.ClassDirected, mad.Set, mad.Size)}}
	if !errors.Is(opened.Send(set), hw.ErrReadOnly) || !errors.Is(opened.SetIsSM(true), hw.ErrReadOnly) || len(drivers) != 2 {
		t.Errorf("a Set or IsSM was not refused; the open files are %v", drivers)
	}
}
