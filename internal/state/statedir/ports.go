package statedir

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
)

// Managers of different ports may be given one directory, as distributions start OpenSM. The first
// keeps its files at the top, where OpenSM has them, and each other in a folder named by its GUID.

const ownerName = "owner"

type owner struct {
	Port Hex `json:"port"`
	// Unplaced are the files that it found without a guid2lid, which would have told whose they were.
	Unplaced []string `json:"unplaced,omitempty"`
}

// ownership returns who has the top of a directory, with Port 0 for nobody, and the files there that
// may be about the fabric of a port. With local, the host's ports, it sees that an adapter was replaced.
func ownership(top *Dir, port uint64, local []uint64) (o owner, files []string) {
	lids, _ := top.LoadLIDs() // if it cannot be read, it tells nothing
	isListed := func(guid uint64) bool { _, listed := lids[guid]; return listed }
	knowsHost := slices.Contains(local, port)
	if top.Load(ownerName, &o) != nil || knowsHost && !slices.Contains(local, uint64(o.Port)) {
		o = owner{}
	}
	files = stateFiles(top.path)
	if o.Port == 0 && len(lids) == 0 {
		o.Unplaced = slices.Clone(files)
	}
	if isListed(port) || o.Port == 0 && knowsHost && !slices.ContainsFunc(local, isListed) {
		return o, files
	}
	return o, slices.DeleteFunc(files, func(name string) bool { return !slices.Contains(o.Unplaced, name) })
}

func stateFiles(path string) (names []string) {
	entries, _ := os.ReadDir(path)
	for _, entry := range entries {
		name := entry.Name()
		if own, _ := filepath.Match(fileName("*"), name); name == lidFile || name == keyFile || name == neighborFile || own && name != fileName(ownerName) {
			names = append(names, name)
		}
	}
	return names
}

// PathOf returns where the running manager of a port has its files. Port 0 is one without -g.
func PathOf(path string, port uint64) string {
	var o owner
	if port == 0 || Inspect(path).Load(ownerName, &o) == nil && uint64(o.Port) == port {
		return path
	}
	return filepath.Join(path, Hex(port).String())
}

// Ports lists the managers that have a folder in a directory.
func Ports(path string) (ports []Hex) {
	entries, _ := os.ReadDir(path)
	for _, entry := range entries {
		if guid, err := strconv.ParseUint(entry.Name(), 0, 64); err == nil && entry.Name() == Hex(guid).String() {
			ports = append(ports, Hex(guid))
		}
	}
	return ports
}

// InspectFor is Inspect for the files that OpenFor would find.
func InspectFor(path string, port uint64, local []uint64) *Dir {
	d := Inspect(PathOf(path, port))
	if d.path != path && !hasState(d.path) {
		_, files := ownership(Inspect(path), port, local)
		d.inherit(Inspect(path), files)
	}
	return d
}

// OpenFor is Open for the manager of a port, or with port 0 for one that was given none.
// local lists the host's ports, if they are known.
func OpenFor(path string, port uint64, local []uint64) (*Dir, error) {
	top, own := Inspect(path), PathOf(path, port)
	if own == path || hasState(own) {
		return Open(own)
	}
	o, files := ownership(top, port, local)
	if o.Port == 0 && (len(files) > 0 || !hasState(path)) {
		if d, err := Open(path); err == nil {
			o.Port = Hex(port)
			_ = d.Save(ownerName, o) // the daemon's own saves report a directory that cannot be written
			return d, nil
		}
	}
	d, err := Open(own)
	if err == nil {
		d.inherit(top, files)
	}
	return d, err
}

// inherit copies files from another directory. Those that cannot be stored are read from memory.
func (d *Dir) inherit(from *Dir, names []string) {
	d.inherited = map[string][]byte{}
	for _, name := range names {
		content, err := from.content(name)
		if err == nil && d.write(name, content, 0o600, nil) != nil {
			d.inherited[name] = content
		}
	}
}

func hasState(path string) bool { return len(stateFiles(path)) > 0 }
