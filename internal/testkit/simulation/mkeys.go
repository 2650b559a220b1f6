package simulation

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/policy/mkeys"
	"github.com/weft-sm/weft/internal/state/statedir"
)

var schemes = []mkeys.Scheme{{}, {}, {Key: 0x5eed}, {Key: 0x5eed, PerPort: true}, {Key: 0x5eee}, {Key: 0x5eef, PerPort: true}}

func (w *world) setMKeys(flags *config.Flags) {
	flags.Set("m_key", fmt.Sprint(w.mkeys.Key))
	flags.Set("m_key_per_port", fmt.Sprint(w.mkeys.PerPort))
}

// rekey changes the M_Keys at one manager after another, and may kill one in the middle. As the
// manual asks, one change ends before the next begins: a manager that missed one cannot know its keys.
func rekey(w *world) func() {
	if w.rekeying {
		return nil
	}
	w.mkeys, w.rekeying = pick(w, schemes), true
	w.note("change the M_Keys to %+v", w.mkeys)
	for _, i := range w.random.Perm(len(w.managers)) {
		w.reload(w.managers[i])
		w.pass(time.Duration(w.random.Int64N(int64(pick(w, pauses)))))
	}
	if w.random.IntN(2) == 0 {
		return killManager(w)
	}
	return nil
}

// withMKeysOf gives a new host the earlier keys, without which it could not finish a change that began before.
func withMKeysOf(old, fresh *statedir.Dir) *statedir.Dir {
	var record json.RawMessage
	if must(0, old.Load("former-mkeys", &record)); record != nil {
		must(0, fresh.Save("former-mkeys", record))
	}
	return fresh
}

func (w *world) hasMKeys(m *manager) bool {
	c := m.status.Policy().Config
	return c.MKey == w.mkeys.Key && c.MKeyPerPort == w.mkeys.PerPort
}

// clearStrayMKeys does an operator's work at the ports that a swap in no time has given another port's key.
// A manager could find that only by showing them the keys of others.
func (w *world) clearStrayMKeys() {
	for _, e := range w.misaddressed {
		if w.design.Nodes[e.Node].Type == mad.Switch {
			e.Port = 0
		}
		info, guid := w.PortInfo(e).ForSet(), w.design.Port(e).GUID
		if !slices.ContainsFunc(schemes, func(s mkeys.Scheme) bool { return s.For(guid) == info.MKey() }) {
			info.SetMKey(0)
			w.change(func() { w.Write(e, mad.AttrPortInfo, uint32(e.Port), info) }, "clear the M_Key of %s", w.name(e))
		}
	}
	w.misaddressed = nil
}

// judgeMKeys returns a port that has not got its key.
func (w *world) judgeMKeys() error {
	ports := slices.Clone(w.hosts)
	for _, node := range w.switches {
		ports = append(ports, end{Node: node})
	}
	for _, e := range ports {
		guid := (*mad.NodeInfo)(w.Read(e, mad.AttrNodeInfo, 0)).PortGUID()
		if held, want := w.PortInfo(e).MKey(), w.mkeys.For(guid); held != want {
			return fmt.Errorf("%s has M_Key %#x, and not %#x", w.name(e), held, want)
		}
	}
	return nil
}
