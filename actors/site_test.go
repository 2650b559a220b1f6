package actors_test

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
	"github.com/weft-sm/weft/internal/testkit/judge"
)

const (
	// smallTree has two spines, and four leaves with four hosts each. Leaf n is on the spines' port n+1.
	smallTree = "fattree2:4,2,4"
	// tinyTree has three leaves with two hosts each, for tests that run hundreds of times.
	tinyTree = "fattree2:3,2,2"
)

// wired makes every SMP take time, so that the fabric stands still while a test looks at it.
var wired = sim.Options{Conditions: sim.Conditions{Latency: 10 * time.Microsecond}}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// tenants lists the hosts that are full members of each partition. Only the master is one of the default partition.
type tenants map[uint16][]int

const red, blue = 0x10, 0x20

// save writes the partition file, and returns the option that names it. An empty option stands for a new file.
func (p tenants) save(t *testing.T, f *daemontest.Fabric, option string) string {
	t.Helper()
	if option == "" {
		option = "partition_config_file " + filepath.Join(t.TempDir(), "partitions.conf")
	}
	text := "Default=0x7fff, ipoib : ALL=limited, SELF=full;\n"
	for _, key := range []uint16{red, blue} {
		var guids []string
		for _, host := range p[key] {
			guids = append(guids, hex(f.Design.Port(hostPort(f, host)).GUID))
		}
		text += fmt.Sprintf("T%x=%#x, defmember=full : %s;\n", key, key, strings.Join(guids, ", "))
	}
	writeFile(t, option, text)
	return option
}

// writeFile replaces the file that an option names.
func writeFile(t *testing.T, option, text string) {
	t.Helper()
	_, path, _ := strings.Cut(option, " ")
	must(t, os.WriteFile(path, []byte(text), 0o600))
}

func hostNumber(f *daemontest.Fabric, e topology.End) (number int) {
	number, _ = strconv.Atoi(f.Design.Nodes[e.Node].Description[len("node"):][:5])
	return number
}

func (p tenants) has(f *daemontest.Fabric, host topology.End, key uint16) bool {
	return slices.Contains(p[key&^0x8000], hostNumber(f, host))
}

// keys returns those of a host that is not the master's, the default partition's first.
func (p tenants) keys(host int) []uint16 {
	keys := []uint16{0x7fff}
	for key, hosts := range p {
		if slices.Contains(hosts, host) {
			keys = append(keys, key|0x8000)
		}
	}
	return keys
}

// inForce returns why the hosts of a master's subnet, and their switch ports, do not have just their keys.
func (p tenants) inForce(f *daemontest.Fabric, master topology.End) error {
	s := judge.Read(f.Fabric)
	for _, host := range s.Subnet(master) {
		if host.Port == 0 {
			continue
		}
		keys := p.keys(hostNumber(f, host))
		if host == master {
			keys[0] = 0xffff
		}
		err := s.Keys(host, keys)
		if err != nil {
			return err
		}
	}
	return nil
}

// isUp returns why the fabric is not up with these tenants, under a master at its origin.
func (p tenants) isUp(f *daemontest.Fabric) error {
	return cmp.Or(f.Audit(f.Design.Origin), p.inForce(f, f.Design.Origin))
}

// A filter sees each request as it arrives and each response as it leaves, and may drop it.
type filter = func(at topology.End, m mad.MAD) (drop bool)

func filterBy(f *daemontest.Fabric, filters ...filter) {
	f.Filter(func(at topology.End, m mad.MAD) (drop bool) {
		for _, next := range filters {
			drop = next(at, m) || drop
		}
		return drop
	})
}

func isSet(m mad.MAD, attr mad.Attr) bool {
	return m.Class().IsSMP() && m.Method() == mad.Set && m.Attr() == attr
}

// afterEachSet fails the test the first time that a check does, right after a device has taken a Set.
func afterEachSet(t *testing.T, check func() error) filter {
	sets, failed := map[uint64]bool{}, false
	return func(_ topology.End, m mad.MAD) bool {
		if m.Method() == mad.Set {
			sets[m.TID()] = true
		} else if m.Method() == mad.GetResp && sets[m.TID()] && !failed {
			err := check()
			if failed = err != nil; failed {
				t.Errorf("after a Set of %s: %v", m.Attr(), err)
			}
		}
		return false
	}
}

// isolated fails the test if two hosts can ever exchange a packet that none of some policies allows.
func isolated(t *testing.T, f *daemontest.Fabric, managers []topology.End, policies ...tenants) filter {
	allowed := func(a, b topology.End, key uint16) bool {
		if key == 0x7fff {
			return slices.Contains(managers, a) || slices.Contains(managers, b)
		}
		return slices.ContainsFunc(policies, func(p tenants) bool { return p.has(f, a, key) && p.has(f, b, key) })
	}
	return afterEachSet(t, func() error { return judge.Read(f.Fabric).Isolation(allowed) })
}

// whenUp calls check each time that a sweep ends with the subnet reported as up, and tells it when the sweep began.
func whenUp(t *testing.T, d *daemontest.Daemon, check func(began time.Time)) {
	ctx, cancel := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	t.Cleanup(func() { cancel(); watching.Wait() })
	watching.Go(func() {
		for seen := uint64(0); d.Status.Wait(ctx, func() bool { return d.Status.State().Swept > seen }) == nil; {
			sweeps := d.Status.Sweeps()
			last := sweeps[len(sweeps)-1]
			if seen = last.Number; last.Up {
				check(last.Start)
			}
		}
	})
}

var mostPoints = flag.Int("points", 40, "at how many SMPs of a sweep, evenly spread, to try each fault; 1000 is all of them")

// A point is one SMP of a run, counted from 1.
type point struct {
	number int
	seen   atomic.Int32
}

// strike calls fault just before the point's SMP arrives. It counts those for which counts, if not nil, is true.
func (p *point) strike(counts filter, fault func()) filter {
	return func(at topology.End, m mad.MAD) bool {
		if m.Class() == mad.ClassDirected && !m.Returning() && (counts == nil || counts(at, m)) {
			if int(p.seen.Add(1)) == p.number {
				fault()
			}
		}
		return false
	}
}

// atEveryPoint runs a test once without a fault, in which it counts the SMPs, and then with a fault at one after another.
// The test returns the count of the part that is to be struck.
func atEveryPoint(t *testing.T, name string, test func(*testing.T, *point) (points int)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		points := 0
		synctest.Test(t, func(t *testing.T) { points = test(t, new(point)) })
		if points < 3 {
			t.Fatalf("there are only %d SMPs to strike at", points)
		}
		most := *mostPoints
		if testing.Short() {
			most = 5
		}
		for number := 1; number <= points && !t.Failed(); number += (points + most - 1) / most {
			onFakeClock(t, fmt.Sprint("SMP ", number), func(t *testing.T) { test(t, &point{number: number}) })
		}
	})
}
