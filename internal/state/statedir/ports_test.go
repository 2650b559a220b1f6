package statedir

import (
	"errors"
	"path/filepath"
	"testing"
)

func TestWhichPortGetsTheFilesThatAreThere(t *testing.T) {
	const first, second, replacement = 0x11, 0x12, 0x21
	type start struct {
		port          uint64
		atTop, hasAll bool
	}
	for name, c := range map[string]struct {
		lids   map[uint64]LIDRange
		local  []uint64
		starts []start
	}{
		"another fabric's first": {map[uint64]LIDRange{first: {1, 1}}, []uint64{first, second}, []start{{second, false, false}, {first, true, true}}},
		"both on one fabric":     {map[uint64]LIDRange{first: {1, 1}, second: {2, 2}}, nil, []start{{second, true, true}, {first, false, true}}},
		"a standby's":            {nil, nil, []start{{second, true, true}, {first, false, true}}},
		"a replaced adapter":     {map[uint64]LIDRange{first: {1, 1}}, []uint64{replacement}, []start{{first, true, true}, {replacement, true, true}}},
	} {
		path := t.TempDir()
		earlier := open(t, path)
		must(t, errors.Join(earlier.Save("x", 7), earlier.SaveLIDs(c.lids), earlier.Close()))
		for _, s := range c.starts {
			var foreseen, got int
			must(t, InspectFor(path, s.port, c.local).Load("x", &foreseen))
			d, err := OpenFor(path, s.port, c.local)
			must(t, err)
			must(t, errors.Join(d.Load("x", &got), d.Close()))
			if (d.Path() == path) != s.atTop || (got == 7) != s.hasAll || foreseen != got || PathOf(path, s.port) != d.Path() {
				t.Errorf("%s: port %#x finds %d in %s, where a check found %d", name, s.port, got, filepath.Base(d.Path()), foreseen)
			}
		}
	}
}
