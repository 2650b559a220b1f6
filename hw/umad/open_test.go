package umad

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weft-sm/weft/hw"
)

type fakePort struct {
	device           string
	number           int
	layer, phys, cap string
}

var (
	ethernet  = fakePort{"mlx5_0", 1, "Ethernet", "5: LinkUp", "0x00010000"}
	unplugged = fakePort{"mlx5_1", 1, "InfiniBand", "2: Polling", "0xa651e848"}
	plugged   = fakePort{"mlx5_1", 2, "InfiniBand", "5: LinkUp", "0xa651e848"}
	virtual   = fakePort{"mlx5_0", 1, "InfiniBand", "5: LinkUp", "0xa651ec48"}
)

const firstGUID = 0x0002_c903_00a1_b200

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fakeKernel lays the ports out as Linux does, with plain files for devices.
func fakeKernel(t *testing.T, ports ...fakePort) kernel {
	root, k := t.TempDir(), linux
	write := func(path, text string) {
		path = filepath.Join(root, path)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(t, os.WriteFile(path, []byte(text+"\n"), 0o644))
	}
	write("sys/class/infiniband_mad/abi_version", "5")
	for i, p := range ports {
		for _, kind := range []string{"umad", "issm"} {
			write(fmt.Sprintf("sys/class/infiniband_mad/%s%d/ibdev", kind, i), p.device)
			write(fmt.Sprintf("sys/class/infiniband_mad/%s%d/port", kind, i), fmt.Sprint(p.number))
			write(fmt.Sprintf("dev/%s%d", kind, i), "")
		}
		dir := fmt.Sprintf("sys/class/infiniband/%s/ports/%d/", p.device, p.number)
		write(dir+"link_layer", p.layer)
		write(dir+"phys_state", p.phys)
		write(dir+"cap_mask", p.cap)
		write(dir+"gids/0", fmt.Sprintf("fe80:0000:0000:0000:0002:c903:00a1:b2%02x", i))
	}
	k.sysfs, k.devices = filepath.Join(root, "sys"), filepath.Join(root, "dev")
	k.registerAgent = func(_ uintptr, r *registration) error {
		r.id = uint32(r.class) + 100
		return nil
	}
	return k
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("error %q lacks %q", err, part)
		}
	}
}

func TestPortChoice(t *testing.T) {
	for name, c := range map[string]struct {
		ports []fakePort
		guid  uint64
		want  int
	}{
		"Ethernet comes first":     {[]fakePort{ethernet, plugged}, 0, 1},
		"the first has no link":    {[]fakePort{ethernet, unplugged, plugged}, 0, 2},
		"none has a link":          {[]fakePort{ethernet, unplugged}, 0, 1},
		"the first has SM off":     {[]fakePort{virtual, plugged}, 0, 1},
		"a GUID outweighs a link":  {[]fakePort{plugged, unplugged}, firstGUID + 1, 1},
		"names decide, not probes": {[]fakePort{plugged, {"mlx4_0", 1, "InfiniBand", "5: LinkUp", "0x0"}}, 0, 1},
	} {
		t.Run(name, func(t *testing.T) {
			opened, err := fakeKernel(t, c.ports...).open(Options{GUID: c.guid})
			must(t, err)
			defer opened.Close()
			p := c.ports[c.want]
			want := hw.LocalPort{Name: fmt.Sprintf("%s port %d", p.device, p.number), GUID: firstGUID + uint64(c.want), Number: uint8(p.number)}
			if got := opened.LocalPort(); got != want {
				t.Errorf("opened %+v, want %+v", got, want)
			}
			if got := filepath.Base(opened.(*transport).smi.file.Name()); got != fmt.Sprint("umad", c.want) {
				t.Errorf("opened %s", got)
			}
		})
	}
}

func TestMissingPortIsExplainedAndWorthRetrying(t *testing.T) {
	noDriver, noNode := fakeKernel(t), fakeKernel(t, plugged)
	noDriver.sysfs, noNode.devices = t.TempDir(), t.TempDir()
	for want, c := range map[string]struct {
		kernel kernel
		guid   uint64
	}{
		"modprobe ib_umad":                          {noDriver, 0},
		"no RDMA device":                            {fakeKernel(t), 0},
		"mlx5_0 port 1 is Ethernet":                 {fakeKernel(t, ethernet, plugged), firstGUID},
		"may not run a subnet manager":              {fakeKernel(t, virtual), 0},
		"mlx5_1 port 2 has GUID 0x0002c90300a1b200": {fakeKernel(t, plugged), 7},
		"into the container":                        {noNode, 0},
	} {
		_, err := c.kernel.open(Options{GUID: c.guid})
		if wantError(t, err, want); !errors.Is(err, hw.ErrGone) {
			t.Errorf("%v does not match ErrGone", err)
		}
	}
}

func TestOtherABIVersionIsRefused(t *testing.T) {
	k := fakeKernel(t, plugged)
	must(t, os.WriteFile(filepath.Join(k.sysfs, "class/infiniband_mad/abi_version"), []byte("6\n"), 0o644))
	_, err := k.open(Options{})
	wantError(t, err, "ABI version 6")
}

func TestRefusedRegistrationNamesDeviceCauseAndRemedy(t *testing.T) {
	k := fakeKernel(t, ethernet, plugged)
	for errno, remedy := range map[unix.Errno]string{
		unix.EINVAL: "another subnet manager", unix.EPROTONOSUPPORT: "virtual functions", unix.EACCES: "SELinux",
	} {
		k.registerAgent = func(uintptr, *registration) error { return errno }
		_, err := k.open(Options{})
		if wantError(t, err, "mlx5_1 port 2", "dev/umad1", errno.Error(), remedy); errors.Is(err, hw.ErrGone) {
			t.Errorf("%v matches ErrGone", err)
		}
	}
	k.registerAgent = registerAgent
	_, err := k.open(Options{})
	wantError(t, err, "dev/umad1", "inappropriate ioctl", "ib_umad device")
}

// refusing fails to open the devices of one kind. Permission bits would not stop root.
func refusing(kind string, errno unix.Errno) func(string, int, fs.FileMode) (*os.File, error) {
	return func(path string, flags int, mode fs.FileMode) (*os.File, error) {
		if strings.HasPrefix(filepath.Base(path), kind) {
			return nil, &fs.PathError{Op: "open", Path: path, Err: errno}
		}
		return os.OpenFile(path, flags, mode)
	}
}

func TestForbiddenDeviceNamesDeviceCauseAndRemedy(t *testing.T) {
	k := fakeKernel(t, plugged)
	k.openFile = refusing("umad", unix.EACCES)
	_, err := k.open(Options{})
	wantError(t, err, "mlx5_1 port 2", "dev/umad0", "permission denied", "run as root")

	k.openFile = refusing("issm", unix.EAGAIN)
	opened, err := k.open(Options{})
	must(t, err)
	defer opened.Close()
	wantError(t, opened.SetIsSM(true), "dev/issm0", "another subnet manager holds")
}

func TestIsSMHoldsOneDescriptorWithoutBlocking(t *testing.T) {
	k := fakeKernel(t, plugged)
	var files []*os.File
	k.openFile = func(path string, flags int, mode fs.FileMode) (*os.File, error) {
		if flags&unix.O_NONBLOCK == 0 {
			t.Errorf("opening %s may block", path)
		}
		file, err := os.OpenFile(path, flags, mode)
		files = append(files, file)
		return file, err
	}
	opened, err := k.open(Options{})
	must(t, err)
	wantOpen := func(want int) {
		t.Helper()
		for _, file := range files {
			if _, err := file.Stat(); err == nil {
				want--
			}
		}
		if want != 0 {
			t.Errorf("%d files too many are open", -want)
		}
	}
	for _, on := range []bool{true, true, false, false, true} {
		must(t, opened.SetIsSM(on))
		wantOpen(map[bool]int{false: 1, true: 2}[on])
	}
	must(t, opened.Close())
	wantOpen(0)
}
