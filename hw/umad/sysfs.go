package umad

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/weft-sm/weft/hw/internal/gone"
	"github.com/weft-sm/weft/hw/mad"
)

const physicalLinkUp = "5:"

// A port is what sysfs says of one RDMA port.
type port struct {
	device string
	number uint8
	// index is the N of umadN and issmN.
	index      string
	guid       uint64
	linkLayer  string
	linked     bool
	smDisabled bool
}

func (p port) String() string { return fmt.Sprintf("%s port %d", p.device, p.number) }

// unfit says why a subnet manager cannot run on the port, or "".
func (p port) unfit() string {
	switch {
	case p.linkLayer != "InfiniBand":
		return "is " + p.linkLayer
	case p.smDisabled:
		return "may not run a subnet manager (a multi-plane adapter needs `rdma dev add smi0 type SMI parent " + p.device + "`)"
	}
	return ""
}

// A pair is the port that carries SMPs, and the one that carries other MADs. On most adapters they are the same.
type pair struct {
	port
	gsi    port
	planes int
}

// pairOf finds the GSI of a fit port. An adapter that splits them shows the same GUID on a device that may run
// no subnet manager, and on each port of another, which has one for each plane.
func pairOf(ports []port, smi port) pair {
	p := pair{port: smi, gsi: smi}
	for _, other := range ports {
		switch {
		case other.guid != smi.guid || smi.guid == 0:
		case other.smDisabled:
			p.gsi = other
		default:
			p.planes++
		}
	}
	if p.gsi == smi {
		p.planes = 0
	}
	return p
}

// listPorts returns the ports in the order of their names, as ibstat lists them.
func listPorts(sysfs string) ([]port, error) {
	class := filepath.Join(sysfs, "class/infiniband_mad")
	version, err := readText(class, "abi_version")
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, gone.Errorf("%s is missing: load the driver with `modprobe ib_umad`, or try a simulated fabric with --sim", class)
	case err != nil:
		return nil, err
	case version != abiVersion:
		return nil, fmt.Errorf("the kernel's ib_umad has ABI version %s, and only %s is supported", version, abiVersion)
	}
	entries, err := os.ReadDir(class)
	if err != nil {
		return nil, err
	}
	var ports []port
	for _, entry := range entries {
		index, ok := strings.CutPrefix(entry.Name(), "umad")
		if !ok {
			continue
		}
		// A device that is leaving, or belongs to another network namespace, must not hide the rest.
		if p, err := readPort(sysfs, index); err == nil {
			ports = append(ports, p)
		}
	}
	slices.SortFunc(ports, func(a, b port) int { return cmp.Or(cmp.Compare(a.device, b.device), cmp.Compare(a.number, b.number)) })
	return ports, nil
}

func readPort(sysfs, index string) (port, error) {
	var errs []error
	dir := filepath.Join(sysfs, "class/infiniband_mad/umad"+index)
	text := func(name string) string {
		s, err := readText(dir, name)
		errs = append(errs, err)
		return s
	}
	number := func(name string, bits int) uint64 {
		n, err := strconv.ParseUint(text(name), 0, bits)
		errs = append(errs, err)
		return n
	}
	p := port{index: index, device: text("ibdev"), number: uint8(number("port", 8))}
	dir = filepath.Join(sysfs, "class/infiniband", p.device, "ports", fmt.Sprint(p.number))
	p.linkLayer = text("link_layer")
	p.linked = strings.HasPrefix(text("phys_state"), physicalLinkUp)
	p.smDisabled = mad.Capability(number("cap_mask", 32))&mad.CapSMDisabled != 0
	if gid, err := hex.DecodeString(strings.ReplaceAll(text("gids/0"), ":", "")); err == nil && len(gid) == 16 {
		p.guid = be.Uint64(gid[8:])
	}
	return p, errors.Join(errs...)
}

func readText(dir, name string) (string, error) {
	text, err := os.ReadFile(filepath.Join(dir, name))
	return strings.TrimSpace(string(text)), err
}

// choosePort returns the fit port with that GUID. For GUID 0 it is the first with a link,
// or else the first, whose link may come later.
func choosePort(ports []port, guid uint64) (port, error) {
	fit := slices.DeleteFunc(slices.Clone(ports), func(p port) bool { return p.unfit() != "" || guid != 0 && p.guid != guid })
	if len(fit) > 0 {
		return fit[max(0, slices.IndexFunc(fit, func(p port) bool { return p.linked }))], nil
	}
	wanted := "no InfiniBand port can run a subnet manager"
	if guid != 0 {
		wanted = fmt.Sprintf("no InfiniBand port with GUID %#016x can run a subnet manager", guid)
	}
	if len(ports) == 0 {
		return port{}, gone.Errorf("%s: the kernel has no RDMA device; check that the adapter's driver, such as mlx5_ib, is loaded", wanted)
	}
	var found []string
	for _, p := range ports {
		found = append(found, fmt.Sprint(p, " ", cmp.Or(p.unfit(), fmt.Sprintf("has GUID %#016x", p.guid))))
	}
	return port{}, gone.Errorf("%s: %s", wanted, strings.Join(found, "; "))
}
