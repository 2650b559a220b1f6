package mkeys

import (
	"cmp"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/subnet"
)

const (
	recordName = "former-mkeys"
	// maxFormer bounds the keys of each kind that are tried on a port, beside the present one.
	maxFormer = 4
)

type hex = statedir.Hex

// A record holds what guid2mkey, which has the key that each port is about to get, does not.
type record struct {
	// Keys are those that all ports have shared, and Secrets those from which theirs were derived, the latest first.
	Keys    []hex `json:"keys"`
	Secrets []hex `json:"secrets,omitempty"`
	// Silent lists those of Keys without which ports have answered nothing.
	Silent []hex `json:"silent,omitempty"`
	// Settled names, by its key for GUID 0, the scheme whose keys all ports present were seen to have.
	Settled *hex `json:"settled,omitempty"`
	// Held has the keys of the ports that have yet to get another, by GUID.
	Held map[hex]hex `json:"held,omitempty"`
}

// A History knows the keys that ports may hold. Each is stored before a port is given it or loses
// it, so a manager that is killed at any point can open every port afterwards. The zero History
// knows only its Scheme.
type History struct {
	Scheme Scheme
	record
	dir *statedir.Dir
	// meant is guid2mkey, and neighbors the file of that name.
	meant     map[uint64]uint64
	neighbors map[statedir.Cabled]statedir.Cabled
	// lookup is m_key_lookup.
	lookup bool
	// foreign caches which keys of guid2mkey no scheme accounts for.
	foreign *foreignKeys
	// These mark what differs from its file.
	recordChanged, meantChanged, neighborsChanged bool
}

// Load reads a history. After an error it holds what could be read.
func Load(dir *statedir.Dir) (*History, []error) {
	h := &History{dir: dir}
	var keysErr, neighborsErr error
	if h.meant, keysErr = dir.LoadMKeys(); len(h.meant) > 0 {
		h.neighbors, neighborsErr = dir.LoadNeighbors()
	}
	recordErr := dir.Load(recordName, &h.record)
	if recordErr != nil {
		h.record = record{}
	}
	return h, []error{keysErr, neighborsErr, recordErr}
}

// Note enters a scheme that some manager may apply.
func (h *History) Note(s Scheme) {
	list := &h.Keys
	if s.PerPort {
		list = &h.Secrets
	}
	if s.Key != 0 && slices.Index(*list, hex(s.Key)) != 0 {
		h.remember(list, s.Key)
	}
	if s.Silent && !slices.Contains(h.Silent, hex(s.Key)) {
		h.Silent = slices.DeleteFunc(append(h.Silent, hex(s.Key)), func(key hex) bool { return !slices.Contains(h.Keys, key) })
		h.recordChanged = true
	}
}

// Use makes a scheme the present one. With lookup, the keys in guid2mkey are tried too.
func (h *History) Use(s Scheme, lookup bool) {
	if h.Scheme == s && h.lookup == lookup {
		return
	}
	h.Note(s)
	h.Scheme, h.lookup, h.foreign = s, lookup, nil
	if slices.Contains(h.foreignKeys().shared, s.Key) {
		h.Seen(s.Key) // OpenSM leaves no other sign of it than guid2mkey
	}
}

func (h *History) remember(list *[]hex, key uint64) {
	others := slices.DeleteFunc(*list, func(k hex) bool { return k == hex(key) })
	*list = append([]hex{hex(key)}, others[:min(len(others), maxFormer)]...)
	h.Settled, h.recordChanged = nil, true
}

// Seen notes a key that has been read from a port. One that ports have shared may be on others too,
// if another manager has had the fabric.
func (h *History) Seen(key uint64) {
	if key == 0 || key == h.Scheme.Shared() {
		return
	}
	if known := slices.Contains(h.Keys, hex(key)); known && h.isSettled() || !known && key == h.Scheme.Key {
		h.remember(&h.Keys, key)
	}
}

// ExposedFault is the kind of the fault, and ExposedAdvice the text, for a scheme that is Exposed.
const (
	ExposedFault  = "m_key_exposed"
	ExposedAdvice = "m_key has been the key of all ports, so a host that saw it then can work out every port's own; choose a new m_key"
)

// Exposed reports whether the secret of the scheme has been a key that ports shared.
func (h *History) Exposed() bool {
	return h.Scheme.PerPort && slices.Contains(h.Keys, hex(h.Scheme.Key))
}

// Prepare notes the keys that a subnet's ports are about to get, and those that they hold meanwhile.
func (h *History) Prepare(net *subnet.Subnet) {
	if h.Scheme.Key == 0 && len(h.meant)+len(h.Keys)+len(h.Secrets) == 0 {
		return
	}
	for e, p := range net.EndPorts() {
		want, held := h.Scheme.For(p.GUID), p.Info.MKey()
		if p.Info.HidesMKey() { // the best guess stays
			held = cmp.Or(uint64(h.Held[hex(p.GUID)]), h.meant[p.GUID])
		}
		if held == want {
			held = 0
		}
		h.hold(p.GUID, held)
		if meant, listed := h.meant[p.GUID]; !listed || meant != want {
			h.meant[p.GUID], h.meantChanged, h.foreign = want, true, nil
		}
		if held != 0 && p.Info.MKeyProtection() >= mad.MKeyProtectsReads && !slices.Contains(h.Keys, hex(held)) {
			h.noteCables(net, e)
		}
	}
}

// hold takes 0 for a port that has no key but the one meant for it.
func (h *History) hold(guid, key uint64) {
	if h.Held[hex(guid)] == hex(key) {
		return
	}
	if h.Held == nil {
		h.Held = map[hex]hex{}
	}
	if h.Held[hex(guid)] = hex(key); key == 0 {
		delete(h.Held, hex(guid))
	}
	h.recordChanged, h.foreign = true, nil
}

// noteCables notes how to find a port that tells its GUID only to whoever has its key.
func (h *History) noteCables(net *subnet.Subnet, to subnet.End) {
	if h.neighbors == nil {
		h.neighbors = map[statedir.Cabled]statedir.Cabled{}
	}
	for number, p := range net.Nodes[to.Node].Ports {
		if e := (subnet.End{Node: to.Node, Port: uint8(number)}); p.Linked() && net.EndPort(e) == to {
			near, far := cabled(net, p.Peer), cabled(net, e)
			h.neighborsChanged = h.neighborsChanged || h.neighbors[near] != far
			h.neighbors[near] = far
		}
	}
}

func cabled(net *subnet.Subnet, e subnet.End) statedir.Cabled {
	return statedir.Cabled{GUID: net.Port(net.EndPort(e)).GUID, Port: e.Port}
}

// Settle is for when every port of a subnet has been configured. Absent ports keep their entries.
func (h *History) Settle(net *subnet.Subnet) {
	if !h.isSettled() && len(h.Keys) > 0 {
		h.Settled, h.recordChanged = new(hex(h.Scheme.For(0))), true
	}
	if len(h.Held) == 0 {
		return
	}
	for _, p := range net.EndPorts() {
		if h.Held[hex(p.GUID)] != 0 && p.Info.MKey() == h.meant[p.GUID] {
			h.hold(p.GUID, 0)
		}
	}
}

func (h *History) isSettled() bool { return h.Settled != nil && *h.Settled == hex(h.Scheme.For(0)) }

// Save writes what has changed, the keys that ports hold before those that replace them.
func (h *History) Save() error {
	for _, file := range []struct {
		changed *bool
		write   func() error
	}{
		{&h.neighborsChanged, func() error { return h.dir.SaveNeighbors(h.neighbors) }},
		{&h.recordChanged, func() error { return h.dir.Save(recordName, h.record) }},
		{&h.meantChanged, func() error { return h.dir.SaveMKeys(h.meant) }},
	} {
		if !*file.changed {
			continue
		}
		if err := file.write(); err != nil {
			return err
		}
		*file.changed = false
	}
	return nil
}
