package statedir

import (
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func open(t *testing.T, path string) *Dir {
	t.Helper()
	d, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { d.Close() })
	return d
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func stat(t *testing.T, d *Dir, name string) os.FileInfo {
	t.Helper()
	info, err := os.Stat(filepath.Join(d.Path(), name))
	must(t, err)
	return info
}

func writeFile(t *testing.T, d *Dir, name, content string) {
	t.Helper()
	must(t, os.WriteFile(filepath.Join(d.Path(), name), []byte(content), 0o644))
}

func TestPathPrefersTheOptionToTheEnvironment(t *testing.T) {
	t.Setenv("OSM_CACHE_DIR", "")
	stock := Path("")
	t.Setenv("OSM_CACHE_DIR", "/env")
	if stock != "/var/cache/opensm" || Path("") != "/env" || Path("/flag") != "/flag" {
		t.Error(stock, Path(""), Path("/flag"))
	}
}

func TestTwoDaemonsCannotShareADirectory(t *testing.T) {
	first := open(t, filepath.Join(t.TempDir(), "new"))
	if _, err := Open(first.Path()); err == nil || !strings.Contains(err.Error(), "in use by another weft") {
		t.Fatalf("the second Open returned %v", err)
	}
	first.Close()
	open(t, first.Path())
}

func TestTablesHaveOpenSMsFormat(t *testing.T) {
	d := open(t, t.TempDir())
	lids := map[uint64]LIDRange{0x10001d: {0x44, 0x47}, 2: {1, 1}}
	must(t, d.SaveLIDs(lids))
	must(t, d.SaveMKeys(map[uint64]uint64{2: 0xabc}))
	for name, want := range map[string]string{
		lidFile: "0x0000000000000002 0x0001 0x0001\n\n0x000000000010001d 0x0044 0x0047\n\n",
		keyFile: "0x0000000000000002 0x0000000000000abc\n\n",
	} {
		if got, _ := os.ReadFile(filepath.Join(d.Path(), name)); string(got) != want {
			t.Errorf("%s holds %q", name, got)
		}
	}
	if got, err := d.LoadLIDs(); err != nil || !maps.Equal(got, lids) {
		t.Error(got, err)
	}
}

func TestKeysArePrivateAndNeverQuoted(t *testing.T) {
	d := open(t, t.TempDir())
	writeFile(t, d, keyFile, "0x1 0x5ec4e7\n")
	if keys, err := d.LoadMKeys(); err != nil || keys[1] != 0x5ec4e7 || stat(t, d, keyFile).Mode().Perm() != 0o600 {
		t.Error(keys, err, stat(t, d, keyFile).Mode())
	}
	must(t, os.Chmod(filepath.Join(d.Path(), keyFile), 0o644))
	must(t, d.SaveMKeys(map[uint64]uint64{1: 2}))
	if mode := stat(t, d, keyFile).Mode(); mode.Perm() != 0o600 {
		t.Error(mode)
	}
	writeFile(t, d, keyFile, "0x1 0x5ec4e7z\n")
	if _, err := d.LoadMKeys(); !errors.Is(err, ErrDamaged) || strings.Contains(err.Error(), "5ec4e7") {
		t.Error(err)
	}
}

func TestDamagedFilesAreSetAside(t *testing.T) {
	d := open(t, t.TempDir())
	writeFile(t, d, lidFile, "0x1 0x0001 0x0001\n\n0x2 0x00")
	writeFile(t, d, fileName("x"), `{"version":1,"da`)
	if _, err := Inspect(d.Path()).LoadLIDs(); !errors.Is(err, ErrDamaged) {
		t.Errorf("inspection returned %v", err)
	}
	lids, err := d.LoadLIDs()
	if len(lids) != 0 || !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), "guid2lid:3") {
		t.Error(lids, err)
	}
	if err := d.Load("x", new(int)); !errors.Is(err, ErrDamaged) {
		t.Error(err)
	}
	stat(t, d, lidFile+".damaged")
	stat(t, d, fileName("x")+".damaged")
	must(t, d.Load("x", new(int)))
}

func TestUnreadableFileIsKeptWhenItIsReplaced(t *testing.T) {
	path := t.TempDir()
	d, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	// Not even root can read through a link to itself.
	if err := os.Symlink(lidFile, filepath.Join(path, lidFile)); err != nil {
		t.Fatal(err)
	}
	if _, err := d.LoadLIDs(); err == nil {
		t.Fatal("it was read")
	}
	if err := d.SaveLIDs(map[uint64]LIDRange{1: {2, 2}}); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Lstat(filepath.Join(path, lidFile+".damaged")); err != nil {
		t.Error(err)
	}
}

func TestNewerFormatIsNeitherReadNorOverwritten(t *testing.T) {
	d := open(t, t.TempDir())
	writeFile(t, d, fileName("x"), `{"version":2,"data":7}`)
	saveErr, loadErr := d.Save("x", 1), d.Load("x", new(int))
	if got, _ := os.ReadFile(d.File("x")); !errors.Is(saveErr, ErrNewer) || !errors.Is(loadErr, ErrNewer) || !strings.Contains(string(got), "7") {
		t.Error(saveErr, loadErr, string(got))
	}
}

func TestOnlyChangesAreWritten(t *testing.T) {
	d := open(t, t.TempDir())
	must(t, d.Save("x", 1))
	before := stat(t, d, fileName("x"))
	must(t, d.Save("x", 1))
	if !os.SameFile(before, stat(t, d, fileName("x"))) {
		t.Error("the same content was written again")
	}
	must(t, os.Remove(d.File("x")))
	must(t, d.Save("x", 1))
	stat(t, d, fileName("x"))
}

func TestMemoryTouchesNoDisk(t *testing.T) {
	t.Chdir(t.TempDir())
	d, got := Memory(), 0
	must(t, errors.Join(d.Save("x", 7), d.Load("x", &got), d.SaveMKeys(nil), d.Close()))
	if entries, _ := os.ReadDir("."); got != 7 || len(entries) != 0 {
		t.Error(got, entries)
	}
}

const killedPorts = 5000

func TestKillLeavesFilesWhole(t *testing.T) {
	if path := os.Getenv("STATEDIR_WRITER"); path != "" {
		d, lids := open(t, path), map[uint64]LIDRange{}
		for round := uint16(1); ; round++ {
			for guid := range uint64(killedPorts) {
				lids[guid] = LIDRange{round, round}
			}
			must(t, d.SaveLIDs(lids))
			os.Stdout.WriteString(".")
		}
	}
	path := t.TempDir()
	for trial := range 8 {
		writer := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		writer.Env = append(os.Environ(), "STATEDIR_WRITER="+path)
		progress, err := writer.StdoutPipe()
		must(t, errors.Join(err, writer.Start()))
		_, err = progress.Read(make([]byte, 1))
		time.Sleep(time.Duration(trial) * 700 * time.Microsecond) // varies the moment of the kill
		must(t, errors.Join(err, writer.Process.Kill()))
		_ = writer.Wait()

		d := open(t, path)
		lids, err := d.LoadLIDs()
		entries, _ := os.ReadDir(path)
		if err != nil || len(lids) != killedPorts || lids[0] != lids[killedPorts-1] || len(entries) != 2 {
			t.Fatalf("trial %d: %d ports, %v, files %v", trial, len(lids), err, entries)
		}
		d.Close()
	}
}
