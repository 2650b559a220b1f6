package simhost

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/madio/task"
	"github.com/weft-sm/weft/internal/sa/record"
)

// IPoIB waits this long after a failed join, and twice as long after each further one.
const firstBackoff, longestBackoff = time.Second, 16 * time.Second

// A host runs IPoIB on one port, or on the virtual port that is at an index of it.
type host struct {
	fleet *Fleet
	index int
	at    topology.End
	vport uint16
	guid  uint64
	task  *task.Task
	poked atomic.Bool

	// The fleet's lock guards the rest. The host is ready when joined has caught up with events.
	events, joined int
	keys           []uint16
	groups         []record.Member
}

// poke tells the host of an event after which it must join again. It needs the fleet's lock.
func (h *host) poke() {
	h.events++
	h.poked.Store(true)
	h.fleet.loop.wake(h.task)
}

func (h *host) run(t *task.Task) {
	for {
		t.Wait(h.poked.Load)
		for backoff := time.Duration(0); ; {
			if h.poked.Swap(false) {
				backoff = firstBackoff
			}
			if !h.active() || h.boot() == nil {
				break
			}
			h.fleet.loop.wait(t, backoff, h.poked.Load)
			backoff = min(2*backoff, longestBackoff)
		}
	}
}

func (h *host) active() bool { return h.status().State == mad.Active }

func (h *host) status() sim.VPortStatus { return statusOf(h.fleet.fabric, h.at, h.vport) }

// boot does what Linux does when a port becomes active or is told to register again.
func (h *host) boot() error {
	f := h.fleet
	f.mu.Lock()
	events := h.events
	f.mu.Unlock()
	c, err := dialFromTask(f.fabric, h.at, h.vport, &f.loop, h.task)
	if err != nil {
		return err
	}
	defer c.transport.Close()
	if err := f.count(func() error { _, err := c.ClassPortInfo(); return err }); err != nil {
		return err
	}
	var groups []record.Member
	keys := h.status().PKeys
	for slot, pkey := range keys {
		if record.Partition(pkey) == 0 || slot > 0 && record.PKeys(f.options.Children).Find(pkey) == 0 {
			continue
		}
		joined, err := h.joinAll(c, pkey)
		if err != nil {
			return err
		}
		groups = append(groups, joined...)
		h.resolvePeers(c, keys, pkey)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	h.joined, h.keys, h.groups = events, keys, groups
	return nil
}

// joinAll joins an interface's groups: broadcast, all IPv4 hosts, all IPv6 nodes, and its own
// solicited-node group.
func (h *host) joinAll(c *Client, pkey uint16) ([]record.Member, error) {
	f, groups := h.fleet, make([]record.Member, 4)
	err := f.count(func() (err error) { groups[0], err = c.JoinBroadcast(pkey); return err })
	for i, mgid := range []record.GID{
		record.IPoIBGroup(record.LinkScope, record.SignatureIPv4, pkey, 1),
		record.IPoIBGroup(record.LinkScope, record.SignatureIPv6, pkey, 1),
		record.IPoIBGroup(record.LinkScope, record.SignatureIPv6, pkey, 0x1ff<<24|c.transport.LocalPort().GUID&0xffffff),
	} {
		if err == nil {
			err = f.count(func() (err error) {
				groups[i+1], err = c.Join(groups[0], mgid, record.JoinFull)
				return err
			})
		}
	}
	return groups, err
}

// resolvePeers asks once for the paths to some hosts, spread over the fabric, that are up and in
// the partition. Linux asks again only with the next packet, so a failure is counted and no more.
func (h *host) resolvePeers(c *Client, keys record.PKeys, pkey uint16) {
	f := h.fleet
	for i := 1; i <= f.options.Peers; i++ {
		peer := f.hosts[(h.index+i*len(f.hosts)/(f.options.Peers+1))%len(f.hosts)]
		info := f.fabric.PortInfo(peer.at)
		if info.State() < mad.Armed || !keys.Talks(f.fabric.PKeys(peer.at), pkey) {
			continue
		}
		_ = f.count(func() error {
			path, err := c.Path(record.NewGID(info.Prefix(), peer.guid), pkey)
			if err == nil && path.DLID() != info.LID() {
				return fmt.Errorf("the path to LID %d leads to LID %d", info.LID(), path.DLID())
			}
			return err
		})
	}
}

// count makes a request, and counts it and its outcome.
func (f *Fleet) count(ask func() error) error {
	err := ask()
	f.mu.Lock()
	defer f.mu.Unlock()
	switch f.stats.Requests++; {
	case err == nil:
	case errors.Is(err, ErrTimeout):
		f.stats.Timeouts++
	default:
		f.stats.Failures++
	}
	return err
}

// ready needs the fleet's lock. Linux is told when a port's P_Keys change, and this finds it out.
func (h *host) ready() bool {
	if h.joined == h.events && !slices.Equal(h.keys, h.status().PKeys) {
		h.poke()
	}
	return h.joined == h.events
}
