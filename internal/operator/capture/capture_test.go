package capture_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/gopacket/gopacket/pcapgo"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/operator/capture"
)

var be = binary.BigEndian

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// nowhere is a port that takes anything.
type nowhere struct{ hw.Transport }

func (nowhere) Send([]hw.Packet) error  { return nil }
func (nowhere) LocalPort() hw.LocalPort { return hw.LocalPort{GUID: 0x0002c90300000001} }

func create(t *testing.T, path string, limit int64) *capture.File {
	file, err := capture.Create(path, limit, func(err error) { t.Error(err) })
	must(t, err)
	return file
}

// read returns the MAD of each packet.
func read(t *testing.T, path string) (mads []mad.MAD) {
	content, err := os.ReadFile(path)
	must(t, err)
	reader, err := pcapgo.NewReader(bytes.NewReader(content))
	must(t, err)
	for {
		data, _, err := reader.ReadPacketData()
		if errors.Is(err, io.EOF) {
			return mads
		}
		must(t, err)
		const checksums = 6
		mads = append(mads, data[len(data)-checksums-mad.Size:][:mad.Size])
	}
}

func sendNumbered(t *testing.T, port hw.Transport, count int) {
	m := make(mad.MAD, mad.Size)
	m.Init(mad.ClassLIDRouted, mad.Get, mad.AttrNodeInfo, 0)
	for i := range count {
		m.SetTID(uint64(i))
		must(t, port.Send([]hw.Packet{{MAD: m}}))
	}
}

func TestTwoFilesKeepTheLatestWithinTheLimit(t *testing.T) {
	const limit, count = 10_000, 1000
	path := filepath.Join(t.TempDir(), "c.pcap")
	file := create(t, path, limit)
	sendNumbered(t, file.Tap(nowhere{}), count)
	file.Close()
	names, _ := filepath.Glob(path + "*")
	for _, name := range names {
		if info, err := os.Stat(name); err != nil || info.Size() > limit || info.Mode().Perm() != 0o600 || len(names) != 2 {
			t.Fatalf("%v: %v, %v", names, info, err)
		}
	}
	mads := append(read(t, path+".1"), read(t, path)...)
	for i, m := range mads {
		if int(m.TID()) != count-len(mads)+i || len(mads) < 30 {
			t.Fatalf("packet %d of %d is number %d", i, len(mads), m.TID())
		}
	}
}

func TestAPipeThatNobodyReadsHoldsUpNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pipe")
	must(t, syscall.Mkfifo(path, 0o600))
	reader, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	must(t, err)
	var warnings []string
	file, err := capture.Create(path, 1000, func(err error) { warnings = append(warnings, err.Error()) })
	must(t, err)
	sendNumbered(t, file.Tap(nowhere{}), 140_000)
	must(t, reader.Close())
	file.Close()
	if all := strings.Join(warnings, "\n"); !strings.Contains(all, "has stopped") || !strings.Contains(all, "lacks") {
		t.Errorf("the warnings are %q", warnings)
	}
	if _, err := os.Stat(path + ".1"); err == nil {
		t.Error("the pipe was renamed")
	}
}

func TestMalformedMessagesLoseTheirKeysToo(t *testing.T) {
	path := filepath.Join(t.TempDir(), "c.pcap")
	file, key := create(t, path, 1<<26), []byte("a secret")
	port, sent := file.Tap(nowhere{}), 0
	for class, offset := range map[mad.Class]int{mad.ClassDirected: 24, mad.ClassSA: 36, 0x21: 24, 0x0a: 24} {
		for length := range 500 {
			m := make(mad.MAD, 500)
			m.Init(class, mad.Set, 0x12, 0)
			m[26] = 1 // RMPP, in the SA's class
			copy(m[offset:], key)
			if class == 0x21 {
				copy(m[64:], key)
			}
			must(t, port.Send([]hw.Packet{{MAD: m[:length]}}))
			sent++
		}
	}
	file.Close()
	if content, _ := os.ReadFile(path); bytes.Contains(content, key[:4]) || len(read(t, path)) < sent-4*mad.HeaderSize {
		t.Error("the capture has a key, or lacks packets")
	}
}
