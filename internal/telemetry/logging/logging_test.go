package logging

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/weft-sm/weft/internal/policy/config"
)

// A disk can fill up.
type disk struct {
	text strings.Builder
	full bool
}

func (d *disk) Write(p []byte) (int, error) {
	if d.full {
		return 0, syscall.ENOSPC
	}
	return d.text.Write(p)
}

func open(t *testing.T, cfg config.Config) (*Logs, *disk) {
	t.Helper()
	cfg.LogFlags = 0x03
	d := &disk{}
	logs, err := Open(&cfg, d)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { logs.Close() })
	return logs, d
}

func TestErrorStormNamesItsCauseOnceWithACount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		logs, d := open(t, config.Config{LogPrefix: "rail1"})
		for range 5000 {
			logs.Logger.Warn("no answer", zap.Int("lid", 7))
			time.Sleep(time.Millisecond)
		}
		time.Sleep(foldPeriod)
		logs.Close()
		want := `2000-01-01 00:00:00.000 WARN  rail1: no answer {"lid": 7}
2000-01-01 00:01:00.000 WARN  rail1: no answer {"lid": 7} [repeated 4999 more times]
`
		if got := d.text.String(); got != want {
			t.Errorf("got\n%swant\n%s", got, want)
		}
	})
}

func TestStormFromManyPlacesIsBoundedAndHidesNothingElse(t *testing.T) {
	logs, d := open(t, config.Config{})
	for i := range 1000 {
		logs.Logger.Warn(fmt.Sprintf("%q (%#016x) port %d: bad key", strings.Repeat("h", i), i*0xabc, i%40))
		logs.Logger.Info("SUBNET UP")
	}
	logs.Logger.Warn("something else")
	logs.Close()
	for text, want := range map[string]int{"bad key": linesPerShape + 1, "the last of 968 more": 1, "SUBNET UP": 1000, "something else": 1} {
		if got := strings.Count(d.text.String(), text); got != want {
			t.Errorf("%q appears %d times, want %d", text, got, want)
		}
	}
}

func TestDeviceTextStaysOnItsLine(t *testing.T) {
	logs, d := open(t, config.Config{})
	logs.Logger.With(zap.String("node", "\u009b2J")).Info("a\nb\x1b[2J")
	if got, want := d.text.String()[24:], `INFO  a\nb\x1b[2J {"node": "\u009b2J"}`+"\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestEveryLineOfAJSONLogIsAnObject(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		logs, d := open(t, config.Config{LogFormat: "json", LogPrefix: `rack "1"`})
		d.full = true
		logs.Logger.Info("lost")
		d.full = false
		for range 3 {
			logs.Logger.Named("link_down").Warn("a\nb\x1b\x7f\u009b\U000e0001\xff SUBNET UP", zap.Int("lid", 7), zap.Duration("took", time.Second/2))
		}
		logs.Close()
		start := `{"time":"` + time.Now().Format("2006-01-02T15:04:05.000Z07:00") + `","level":"warn","prefix":"rack \"1\"",`
		entry := start + `"event":"link_down","message":"a\nb\u001b\u007f\u009b\udb40\udc01\ufffd SUBNET_UP","lid":7,"took":0.5`
		want := []string{start + `"message":"1 lines of this log were lost: no space left on device"}`, entry + "}", entry + `,"repeats":2,"varied":false}`}
		for i, line := range strings.Split(strings.TrimSpace(d.text.String()), "\n") {
			if line != want[i] || !json.Valid([]byte(line)) {
				t.Errorf("got  %s\nwant %s", line, want[i])
			}
			want[i] = ""
		}
		if missing := strings.Join(want, ""); missing != "" {
			t.Errorf("it lacks %s", missing)
		}
	})
}

func TestOnlyTheManagerSaysSubnetUp(t *testing.T) {
	logs, d := open(t, config.Config{})
	logs.Logger.Warn(`"SUBNET UP" does not answer`)
	logs.Logger.Info("SUBNET UP")
	if got := strings.Count(d.text.String(), "SUBNET UP"); got != 1 {
		t.Errorf("it stands %d times in %q", got, d.text.String())
	}
}

func TestBackgroundDaemonLogsToAFile(t *testing.T) {
	dir := t.TempDir()
	logs, err := Open(&config.Config{Daemon: true, DumpFilesDir: dir, LogFlags: flagInfo}, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	defer logs.Close()
	logs.Logger.Info("SUBNET UP")
	if text, err := os.ReadFile(filepath.Join(dir, "opensm.log")); !strings.Contains(string(text), "SUBNET UP") {
		t.Errorf("the file holds %q: %v", text, err)
	}
}

func TestFullDiskLosesLinesAndSaysSo(t *testing.T) {
	logs, d := open(t, config.Config{})
	d.full = true
	logs.Logger.Info("one")
	logs.Logger.Info("two")
	d.full = false
	logs.Logger.Info("three")
	if got := d.text.String(); !strings.Contains(got, "2 lines of this log were lost: no space left") || !strings.HasSuffix(got, "three\n") {
		t.Errorf("got %q", got)
	}
}

func TestFlagsChooseLevels(t *testing.T) {
	for flags, want := range map[uint8]int{0: 0, 0x01: 1, 0x03: 2, 0x43: 2, 0x07: 3, 0xff: 3} {
		logs, d := open(t, config.Config{})
		logs.SetFlags(flags)
		logs.Logger.Debug("debug")
		logs.Logger.Info("info")
		logs.Logger.Warn("warning")
		if got := strings.Count(d.text.String(), "\n"); got != want {
			t.Errorf("flags %#x let %d lines through, want %d", flags, got, want)
		}
	}
}

func TestFileIsKeptRotatedAndLimited(t *testing.T) {
	path := filepath.Join(t.TempDir(), "weft.log")
	read := func() string {
		text, _ := os.ReadFile(path)
		return string(text)
	}
	for i, accumulate := range []bool{true, true, false} {
		logs, _ := open(t, config.Config{LogFile: path, AccumLogFile: accumulate})
		logs.Logger.Info("start")
		if got, want := strings.Count(read(), "start"), []int{1, 2, 1}[i]; got != want {
			t.Errorf("run %d left %d lines, want %d", i, got, want)
		}
	}
	logs, _ := open(t, config.Config{LogFile: path, LogMaxSize: 1})
	if err := os.Rename(path, path+".1"); err != nil {
		t.Fatal(err)
	}
	if err := logs.Reopen(); err != nil {
		t.Fatal(err)
	}
	logs.SetFlags(0xff)
	for range 1100 {
		logs.Logger.Debug(strings.Repeat("x", 1000))
	}
	if got := read(); len(got) > 1<<20 || !strings.Contains(got, "reached log_max_size") {
		t.Errorf("the new file has %d bytes", len(got))
	}
}
