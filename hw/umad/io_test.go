package umad

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
)

// onSocket opens a transport whose device is a socket, and returns the driver's end too.
func onSocket(t *testing.T) (hw.Transport, *os.File) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	must(t, err)
	k, driver := fakeKernel(t, plugged), os.NewFile(uintptr(fds[1]), "driver")
	k.openFile = func(path string, _ int, _ fs.FileMode) (*os.File, error) {
		return os.NewFile(uintptr(fds[0]), path), nil
	}
	opened, err := k.open(Options{})
	must(t, err)
	t.Cleanup(func() { opened.Close(); driver.Close() })
	return opened, driver
}

func written(t *testing.T, driver *os.File) []byte {
	buffer := make([]byte, 4096)
	n, err := driver.Read(buffer)
	must(t, err)
	return buffer[:n]
}

func message(class mad.Class, method mad.Method, length int) mad.MAD {
	m := make(mad.MAD, length)
	m.Init(class, method, 0x11, 0)
	return m
}

func table(method mad.Method, length int) mad.MAD {
	m := message(mad.ClassSA, method, length)
	m[rmppFlagsOffset] = rmppActive
	for i := mad.SAHeaderSize; i < length; i++ {
		m[i] = byte(i % 251)
	}
	return m
}

func TestAddressSurvivesTheHeader(t *testing.T) {
	opened, driver := onSocket(t)
	sent := hw.Packet{MAD: message(mad.ClassSA, mad.Report, mad.Size), Timeout: 1500 * time.Microsecond, Peer: hw.Address{
		LID: 0x0102, QP: 0x030405, SL: 6, PathBits: 7, PKeyIndex: 8,
		GRH: hw.GRH{Present: true, GID: [16]byte{0xfe, 15: 9}, GIDIndex: 10, HopLimit: 11, TrafficClass: 12, FlowLabel: 0x0d0e0f},
	}}
	must(t, opened.Send([]hw.Packet{sent}))
	raw := written(t, driver)
	want := []byte{0, 3, 4, 5, 0x80, 1, 0, 0, 1, 2, 6, 7, 1, 10, 11, 12, 0xfe, 31: 9, 0, 13, 14, 15}
	if h := headerOf(raw); !bytes.Equal(raw[20:56], want) || h.agent != 103 || h.timeoutMS != 2 || h.retries != 0 || h.pKeyIndex != 8 {
		t.Errorf("header % x", raw[:headerSize])
	}

	for range 2 {
		_, err := driver.Write(raw)
		must(t, err)
	}
	packets := make([]hw.Packet, 3)
	if n, err := opened.Receive(packets); n != 2 || err != nil || packets[1].Peer != sent.Peer || !bytes.Equal(packets[1].MAD, sent.MAD) {
		t.Errorf("Receive = %d, %v, %+v", n, err, packets[1])
	}
}

func TestRefusedPacketHoldsBackNoOther(t *testing.T) {
	opened, driver := onSocket(t)
	long := table(mad.GetTableResp, 1000)
	err := opened.Send([]hw.Packet{
		{MAD: message(mad.ClassSA, mad.GetResp, 1000)}, {MAD: message(0x07, mad.Get, mad.Size)}, {MAD: nil}, {MAD: long},
	})
	wantError(t, err, "RMPP Active")
	raw := written(t, driver)
	if h := headerOf(raw); !bytes.Equal(raw[headerSize:], long) || h.timeoutMS != 0 || h.retries == 0 {
		t.Errorf("a table went out as %d bytes with %+v", len(raw), h)
	}
}

func TestOnlyRequestsAreReportedLost(t *testing.T) {
	opened, driver := onSocket(t)
	for _, method := range []mad.Method{mad.GetTableResp, mad.Report} {
		raw := append(make([]byte, headerSize), message(mad.ClassSA, method, mad.HeaderSize)...)
		headerOf(raw).status = uint32(unix.ETIMEDOUT)
		_, err := driver.Write(raw)
		must(t, err)
	}
	packets := make([]hw.Packet, 2)
	n, err := opened.Receive(packets)
	if p := packets[0]; n != 1 || err != nil || !p.Lost || p.MAD.Check() != nil || p.MAD.Method() != mad.Report {
		t.Errorf("Receive = %d, %v, %+v", n, err, p)
	}
}

func TestCloseEndsEveryCall(t *testing.T) {
	opened, _ := onSocket(t)
	received := make(chan error)
	go func() {
		_, err := opened.Receive(make([]hw.Packet, 1))
		received <- err
	}()
	must(t, opened.Close())
	for i, err := range []error{<-received, opened.Send([]hw.Packet{{MAD: table(mad.GetTableResp, 100)}}), opened.SetIsSM(true), opened.Close()} {
		if !errors.Is(err, hw.ErrClosed) {
			t.Errorf("call %d: %v", i, err)
		}
	}
}
