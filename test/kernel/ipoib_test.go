//go:build guest

package kernel_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
)

const partitions = `Default=0x7fff, ipoib : ALL=full;
Blue=0x0010, ipoib : ALL=full;
`

// An ipHost is an adapter's IPoIB interfaces, parent and child, in a network namespace named after it.
type ipHost struct {
	*adapter
	number int
}

var ipNetworks = map[string]string{"parent": "192.0.2", "child": "198.51.100"}

func (r *rig) configureIP(a *adapter, number int) ipHost {
	names, err := os.ReadDir("/sys/class/net")
	r.must(err)
	var parent string
	for _, name := range names {
		address, _ := os.ReadFile("/sys/class/net/" + name.Name() + "/address")
		if strings.HasSuffix(strings.ReplaceAll(strings.TrimSpace(string(address)), ":", ""), a.guid()[2:]) {
			parent = name.Name()
		}
	}
	r.run("ip netns add %s", a.name)
	r.Cleanup(func() {
		// With its link up, IPoIB would wait for an answer as it leaves each group.
		r.fabric.Cut(a.at)
		a.refresh(false)
		r.must(exec.Command("ip", "netns", "delete", a.name).Run())
	})
	r.run("ip link add link %s name child type ipoib pkey 0x8010", parent)
	r.run("ip link set child netns %s", a.name)
	r.run("ip link set %s netns %s name parent", parent, a.name)
	for _, device := range []string{"parent", "child"} {
		r.run("ip -n %s address add %s.%d/24 dev %s", a.name, ipNetworks[device], number, device)
		r.run("ip -n %s link set %s up", a.name, device)
	}
	return ipHost{a, number}
}

// expectCarrier waits for the hosts to join the interface's broadcast group.
func (r *rig) expectCarrier(device string, hosts ...ipHost) {
	r.Helper()
	for _, host := range hosts {
		r.eventually(func() error {
			if out := r.run("ip -n %s link show %s", host.name, device); !strings.Contains(out, "LOWER_UP") {
				return fmt.Errorf("%s has no carrier: %s", host.name, out)
			}
			return nil
		})
	}
}

// ping empties the ARP cache first, so that it needs multicast as well as a path.
func (r *rig) ping(device string, from, to ipHost) error {
	r.run("ip -n %s neighbour flush dev %s", from.name, device)
	_, err := r.try("ip netns exec %s ping -c 1 -W 2 -s 1900 %s.%d", from.name, ipNetworks[device], to.number)
	return err
}

func (r *rig) expectPing(device string, from, to ipHost) {
	r.Helper()
	r.expectCarrier(device, from, to)
	r.eventually(func() error { return r.ping(device, from, to) })
}

// expectMembers waits until the SA lists the hosts in both broadcast groups.
func (r *rig) expectMembers(hosts ...ipHost) {
	r.Helper()
	for _, group := range []string{"ff12:401b:ffff::ffff:ffff", "ff12:401b:8010::ffff:ffff"} {
		r.eventually(func() error {
			out, err := r.try("saquery -C %s --smkey 1 MCMR --mgid %s", r.far.name, group)
			for _, host := range hosts {
				if gid := host.gid().String(); err == nil && !strings.Contains(out, gid+"\n") {
					return fmt.Errorf("%s is not in %s:\n%s", gid, group, out)
				}
			}
			return err
		})
	}
}

func checkIPoIB(t *testing.T, start manager) {
	r := newRig(t)
	flags := "-P " + r.writeFile("partitions.conf", partitions)
	near, far := r.configureIP(r.near, 1), r.configureIP(r.far, 2)
	daemon := r.bringUp(start, flags)
	r.expectPing("parent", near, far)
	r.expectPing("child", near, far)
	r.expectMembers(near, far)

	// With its state gone, only the hosts' own joins can refill the groups.
	daemon.Kill()
	r.bringUp(start, flags)
	r.expectMembers(near, far)
	r.expectPing("parent", far, near)
	r.expectPing("child", far, near)
}

// Two limited members each reach the SA and get carrier, but not each other.
func TestVhcaIPoIBOfLimitedMembersIsIsolated(t *testing.T) {
	r := newRig(t)
	near, far := r.configureIP(r.near, 1), r.configureIP(r.far, 2)
	weft(r, "-P "+r.writeFile("partitions.conf", strings.Replace(partitions, "ALL=full", "ALL=limited, SELF=full", 1)))
	r.expectCarrier("parent", near, far)
	r.expectPing("child", near, far)
	if r.ping("parent", near, far) == nil {
		t.Error("limited members reach each other")
	}
}

func TestLongIPoIBPingsOnTwoPartitionsAcrossARestartOfOpenSM(t *testing.T) { checkIPoIB(t, openSM) }
func TestVhcaIPoIBPingsOnTwoPartitionsAcrossARestartOfWeft(t *testing.T)   { checkIPoIB(t, weft) }
