package inspect

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/text/exit"
	"github.com/weft-sm/weft/internal/text/hostlist"
	"github.com/weft-sm/weft/internal/text/textfile"
)

// maxServers bounds one call, at more than a subnet can have.
const maxServers = 1 << 16

// ErrNoServer marks the error for names that fit no adapter.
var ErrNoServer = errors.New("no adapter in the fabric belongs to")

// A Server is what one name or GUID stands for.
type Server struct {
	// Name is as it was given.
	Name string
	// Ports holds port GUIDs, in the order of the adapters' names.
	Ports []uint64
}

// Servers resolves GUIDs, names and Slurm's hostlists of them, keeping their order. A GUID need not be
// in the fabric. With ErrNoServer the list is whole all the same, and has no ports for those names.
func (f *Fabric) Servers(args ...string) (servers []Server, err error) {
	adapters := func(name string) []int32 {
		if f.adapters == nil {
			f.adapters = f.adaptersByName()
		}
		return f.adapters[strings.ToLower(strings.TrimSpace(name))]
	}
	var unknown []string
	seen, total := map[uint64]bool{}, 0
	for _, arg := range args {
		names := []string{arg}
		if !strings.Contains(arg, " ") || adapters(arg) == nil {
			names, err = hostlist.Expand(arg)
		}
		if total += len(names); err == nil && total > maxServers {
			err = fmt.Errorf("more than the limit of %d names and GUIDs", maxServers)
		}
		if err != nil {
			return nil, exit.BadInput(err)
		}
		for _, name := range names {
			var ports []uint64
			if guid, ok := ParseGUID(name); ok {
				ports = f.portsByGUID(guid)
			} else if ports = f.portsOf(adapters(name)...); ports == nil {
				unknown = append(unknown, name)
			}
			fresh := slices.DeleteFunc(slices.Clone(ports), func(guid uint64) bool { return seen[guid] })
			for _, guid := range fresh {
				seen[guid] = true
			}
			if len(fresh) > 0 || ports == nil {
				servers = append(servers, Server{name, fresh})
			}
		}
	}
	switch {
	case total == 0:
		return nil, exit.BadInput(errors.New("name a node by a GUID, a server's name or a hostlist"))
	case len(unknown) == 1:
		err = fmt.Errorf("%w %s%s", ErrNoServer, textfile.Quote(unknown[0]), textfile.Suggest(unknown[0], slices.Sorted(maps.Keys(f.adapters))...))
	case len(unknown) > 1:
		err = fmt.Errorf("%w %s (%d names)", ErrNoServer, textfile.Quote(hostlist.Compress(unknown)), len(unknown))
	}
	return servers, exit.BadInput(err)
}

// indexAdapters indexes the adapters by their whole names, by their first words, and by those without
// a domain. A host chooses its own description, so none is taken for a name that the node-name map gives.
func (f *Fabric) indexAdapters() map[string][]int32 {
	index, reserved := make(map[string][]int32, 2*len(f.Nodes)), map[string]bool{}
	for _, name := range f.Names {
		for _, word := range serverNames(name) {
			reserved[word] = true
		}
	}
	for i, n := range f.All() {
		if n.Info.Type() != mad.Adapter {
			continue
		}
		_, mapped := f.Names[n.Info.GUID()]
		for _, word := range serverNames(f.Names.Name(n.Info.GUID(), n.Description)) {
			if mapped || !reserved[word] {
				index[word] = append(index[word], i)
			}
		}
	}
	return index
}

func serverNames(name string) []string {
	name = strings.ToLower(strings.TrimSpace(name))
	first, _, _ := strings.Cut(name, " ")
	host, _, _ := strings.Cut(first, ".")
	return slices.Compact([]string{name, first, host})
}

func (f *Fabric) portsByGUID(guid uint64) []uint64 {
	if _, isPort := f.ByGUID(guid); !isPort {
		if i, isNode := f.index(guid); isNode {
			return f.portsOf(i)
		}
	}
	return []uint64{guid}
}

// portsOf lists the end ports of some nodes.
func (f *Fabric) portsOf(nodes ...int32) (guids []uint64) {
	for _, i := range slices.SortedFunc(slices.Values(nodes), func(a, b int32) int { return f.Node(a).Compare(f.Node(b)) }) {
		for number, p := range f.Nodes[i].Ports {
			if e, ok := f.ByGUID(p.GUID); ok && e == (subnet.End{Node: i, Port: uint8(number)}) {
				guids = append(guids, p.GUID)
			}
		}
	}
	return guids
}

var (
	// Linux describes an adapter by its host's name and then its own.
	hostName = regexp.MustCompile(`^([A-Za-z0-9][\w.-]*)(?: |$)`)
	// An adapter whose host has not set a description keeps its maker's.
	factoryDescription = regexp.MustCompile(`^MT\d+ |^Mellanox |^Nvidia `)
)

// ServerOf returns the server's name in an adapter's, or "" if there is none.
func ServerOf(adapter string) string {
	if m := hostName.FindStringSubmatch(adapter); m != nil && !factoryDescription.MatchString(adapter) {
		return m[1]
	}
	return ""
}
