package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/policy/tenant"
	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/internal/subnet"
)

// Each of these kinds has one record.
const (
	// partitionFile is the one in force, at a site that has ever shared its state.
	partitionFile = shared.Kind[fileRecord]("partition-file")
	// unapplied holds the digest of that file, from its reload until a master has given it to the ports.
	unapplied = shared.Kind[string]("unapplied-file")
	// masterSettings are those that the other managers should have too.
	masterSettings = shared.Kind[map[string]string]("settings")
	inForce        = "in-force"
)

type fileRecord struct {
	partition.Source
	// Alone means that a manager without etcd has stored it.
	Alone bool `json:"alone,omitempty"`
}

// A Composer makes the policy in force of a manager's own files and the shared records. With etcd, the partition
// file in force is the one that a master has last reloaded. Any goroutine may use it.
type Composer struct {
	Tenants *tenant.Registry
	store   *shared.Store
	publish Publisher

	mu sync.Mutex
	// own is what this manager's files say, and offered what they will say once their partition file is stored.
	own, offered *Policy
	// file is nil if there is no such record.
	file *fileRecord
	// current is the policy in force. faults say how the manager's partition file differs from it, and
	// unlike how its other settings differ from the last master's.
	current        *Policy
	faults, unlike []subnet.Fault
	// unfollowed is why the stored file cannot be, and settled the policy of the last sweep.
	unfollowed error
	settled    *Policy
}

// A Publisher is given each policy in turn. With unasked, it is new, and no operator's command will have it applied.
// It must neither wait nor call the composer.
type Publisher func(p *Policy, faults []subnet.Fault, unasked bool)

// NewComposer publishes the first policy. Refresh must be called when the store's Condition changes.
func NewComposer(store *shared.Store, own *Policy, publish Publisher) *Composer {
	c := &Composer{store: store, publish: publish, own: own}
	c.Tenants = tenant.Open(store, c.Refresh)
	masterSettings.Watch(store, func([]string) { c.change(c.compare) })
	partitionFile.Watch(store, func([]string) { c.change(c.readFile) })
	unapplied.Watch(store, func([]string) { c.Refresh() })
	c.change(c.readFile)
	return c
}

// Refresh takes in the tenants, and how far they can be relied on.
func (c *Composer) Refresh() { c.change(func() {}) }

func (c *Composer) change(do func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	own, current := c.own, c.current
	do()
	digest, _ := unapplied.Get(c.store, inForce)
	s := partition.Shared{Tenants: c.Tenants.Tenants(), Stale: c.store.Condition().Stale, Unapplied: digest == c.current.Partitions.Digest}
	if s != c.current.Partitions.Shared {
		c.current = c.current.WithShared(s)
	}
	faults := slices.Clone(c.faults)
	if s.Stale { // a master is about to store its own
		faults = append(faults, c.unlike...)
	}
	for _, key := range c.current.Partitions.Clashes {
		faults = append(faults, subnet.Fault{Kind: "tenant_clash", Severity: subnet.Error, Message: fmt.Sprintf(
			"the members of the tenant %#04x do not get its key, since the partition file has that too; change the file, or delete the tenant", key)})
	}
	c.publish(c.current, faults, c.current != current && c.own == own)
}

func (c *Composer) readFile() {
	c.file = nil
	if file, ok := partitionFile.Get(c.store, inForce); ok {
		c.file = &file
	}
	if c.offered != nil && c.isStored(c.offered) {
		c.own, c.offered = c.offered, nil
	}
	c.chooseFile()
}

func (c *Composer) isStored(p *Policy) bool {
	return c.file != nil && c.file.Same(p.Partitions.Source())
}

// follows reports whether the stored file counts in place of the manager's own.
func (c *Composer) follows() bool {
	shares := c.store.Shared() || len(c.own.Config.Etcd.Endpoints) > 0 // a rehearsal has no etcd
	return c.file != nil && !c.isStored(c.own) && (shares || !c.own.Partitions.FromFile())
}

func (c *Composer) chooseFile() {
	c.current, c.unfollowed = c.own, nil
	if c.follows() {
		if next, err := c.own.following(c.file.Source); err == nil {
			c.current = next
		} else {
			c.unfollowed = err
		}
	}
	c.compare()
}

// compare finds how this manager's files differ from those in force.
func (c *Composer) compare() {
	c.faults, c.unlike = nil, nil
	differs := func(severity subnet.Severity, format string, args ...any) {
		c.faults = append(c.faults, subnet.Fault{Kind: "policy_differs", Severity: severity, Message: fmt.Sprintf(format, args...)})
	}
	switch {
	case c.unfollowed != nil:
		differs(subnet.Error, "this manager cannot follow the partition file in force, so as master it keeps the keys that it finds: %v", c.unfollowed)
	case c.follows() && !c.own.Partitions.FromFile():
		differs(subnet.Warning, "this manager has no partition file, and follows the one in force; give it a copy")
	case c.follows() && c.own.Partitions.Digest != c.file.Digest:
		differs(subnet.Warning, "this manager's partition file differs from the one in force, which it follows; a reload on the master puts the master's in force")
	}
	var others []string
	own := c.own.alike()
	master, _ := masterSettings.Get(c.store, inForce)
	for _, name := range slices.Sorted(maps.Keys(master)) {
		if value, known := own[name]; known && value != master[name] && c.store.Shared() {
			others = append(others, fmt.Sprintf("%s is %q here and %q there", name, value, master[name]))
		}
	}
	if len(others) > 0 {
		c.unlike = []subnet.Fault{{Kind: "policy_differs", Message: "this manager's settings differ from the last master's: " + strings.Join(others, "; ")}}
	}
}

// Own returns what this manager's files say.
func (c *Composer) Own() *Policy {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.own
}

// Previous returns the policy that a reload is to be held against.
func (c *Composer) Previous() *Policy {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.own.Partitions.FromFile() {
		return c.current
	}
	return c.own
}

// Follows reports whether another partition file is in force than this manager's own.
func (c *Composer) Follows() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.follows() && c.own.Partitions.FromFile()
}

// Replace takes other files, and calls done once they count or are refused. On a master with etcd, a
// reload has its partition file stored first.
func (c *Composer) Replace(next *Policy, reload bool, done func(error)) {
	source := next.Partitions.Source()
	c.mu.Lock()
	known := c.isStored(next) || c.file == nil && source.Same(c.own.Partitions.Source())
	offer := reload && !known && next.Partitions.FromFile() && c.store.Shared() && c.store.Leading()
	if offer {
		c.offered = next
	}
	c.mu.Unlock()
	if !offer {
		c.change(func() { c.own = next; c.chooseFile() })
		done(nil)
		return
	}
	c.store.Submit(func(tx *shared.Tx) error {
		partitionFile.Put(tx, inForce, fileRecord{Source: source})
		unapplied.Put(tx, inForce, source.Digest)
		return next.Spares(c.Tenants.Latest(tx))
	}, func(err error) {
		c.mu.Lock()
		waiting := c.offered == next
		if waiting && err != nil {
			c.offered = nil
		}
		c.mu.Unlock()
		if waiting && err == nil { // the same had been stored meanwhile, so no record has changed
			c.change(c.readFile)
		}
		done(err)
	})
}

// MayHaveMissed reports whether another manager may have changed the partitions since this one was master.
func (c *Composer) MayHaveMissed() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.store.Shared() || c.file != nil && !c.file.Alone
}

// lacksOwnFile reports whether the record should come to say that this manager's file is in force.
func (c *Composer) lacksOwnFile() bool {
	switch {
	case !c.own.Partitions.FromFile() || c.follows():
		return false
	case c.file == nil:
		return c.store.Shared()
	}
	return !c.isStored(c.own) || c.file.Alone == c.store.Shared()
}

// Settle stores what a master's sweep has done with a policy. With agreed, no port keeps other keys.
func (c *Composer) Settle(net *subnet.Subnet, p *Policy, agreed bool, everSeen func(guid uint64) bool) {
	c.Tenants.Settle(net, p.Partitions, everSeen)
	c.mu.Lock()
	file, settled := c.file, c.settled
	c.settled = p
	stores := p.SameFiles(c.own) && c.lacksOwnFile()
	c.mu.Unlock()
	if c.store.Shared() && (settled == nil || settled.Config != p.Config || settled.Partitions.Stale) && !p.Partitions.Stale {
		c.store.Note(func(tx *shared.Tx) { masterSettings.Put(tx, inForce, p.alike()) })
	}
	// A file is stored without a reload only if the fabric agrees with it, since etcd may have lost another.
	if !agreed || p.Partitions.Stale || !stores && !p.Partitions.Unapplied {
		return
	}
	c.store.Submit(func(tx *shared.Tx) error {
		if digest, _ := unapplied.Get(tx, inForce); digest == p.Partitions.Digest {
			unapplied.Delete(tx, inForce)
		}
		if !stores {
			return nil
		}
		if now, exists := partitionFile.Get(tx, inForce); !exists || file != nil && now.Same(file.Source) {
			partitionFile.Put(tx, inForce, fileRecord{p.Partitions.Source(), !c.store.Shared()})
		}
		return nil
	}, func(error) {}) // the next sweep tries again
}
