//go:build guest

package kernel_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
)

const (
	optionsFile = "/etc/opensm/opensm.conf"
	flagsFile   = "/etc/default/weft"
	upStatus    = "master; the subnet is up"
)

// A packager is the commands of dpkg or rpm. Those that install are followed by a file.
type packager struct{ format, install, verify, remove string }

var (
	dpkg = packager{"deb", "dpkg --force-confold -i", "dpkg --verify weft", "dpkg --purge weft"}
	// No package in the guest provides /bin/sh.
	rpm = packager{"rpm", "rpm -U --nodeps", "rpm -V --nodeps weft", "rpm -e weft"}
)

// install installs the old or the new package on a machine that has no trace of weft.
func (r *rig) install(p packager, which string) {
	r.Cleanup(func() {
		if r.Failed() {
			out, _ := r.try("journalctl --no-pager -n 60")
			r.Log(tail(out))
		}
		_, _ = r.try("%s", p.remove)
		_, _ = r.try("rm -rf /var/cache/opensm /etc/default /run/systemd/system/weft.service.d")
		_, _ = r.try("systemctl reset-failed")
	})
	r.put(optionsFile, "sm_priority 1\n")
	r.run("%s /packages/%s.%s", p.install, which, p.format)
}

func (r *rig) put(path, text string) {
	r.must(os.MkdirAll(filepath.Dir(path), 0o755))
	r.must(os.WriteFile(path, []byte(text), 0o644))
}

func (r *rig) property(unit, name string) string {
	return strings.TrimSpace(r.run("systemctl show --value -p %s %s", name, unit))
}

func (r *rig) hasProperty(unit, name, want string) error {
	if got := r.property(unit, name); got != want {
		return fmt.Errorf("%s has %s=%s, not %s", unit, name, got, want)
	}
	return nil
}

func (r *rig) expectIn(text, want string) {
	r.Helper()
	if !strings.Contains(text, want) {
		r.Errorf("%q is missing from:\n%s", want, tail(text))
	}
}

// startUnit wants the fabric to work as soon as systemctl returns.
func (r *rig) startUnit(unit string) {
	r.Helper()
	r.run("systemctl enable --now %s", unit)
	r.must(r.works())
	r.eventually(func() error { return r.hasProperty(unit, "StatusText", upStatus) })
}

// reloadTo changes an option, and wants it in the fabric as soon as systemctl returns.
func (r *rig) reloadTo(unit string, timeout uint8) {
	r.Helper()
	r.put(optionsFile, fmt.Sprintf("sm_priority 1\nsubnet_timeout %d\n", timeout))
	r.run("systemctl reload %s", unit)
	if got := r.fabric.PortInfo(r.far.at).SubnetTimeout(); got != timeout {
		r.Errorf("after the reload the subnet timeout is %d, not %d", got, timeout)
	}
}

func TestPackageIsReadyOnceTheFabricIsUpAndReloads(t *testing.T) {
	r := newRig(t)
	r.install(dpkg, "new")
	r.must(r.hasProperty("weft", "ActiveState", "inactive"))
	r.must(r.hasProperty("weft", "UnitFileState", "disabled"))

	// On a slow fabric, readiness that came early would show.
	r.fabric.SetConditions(sim.Conditions{Latency: 10 * time.Millisecond})
	r.startUnit("weft")
	pid := r.property("weft", "MainPID")
	r.reloadTo("weft", 17)

	r.put(optionsFile, "sm_priority 99\n")
	if _, err := r.try("systemctl reload weft"); err == nil {
		t.Error("the reload of a bad file succeeded")
	}
	r.expectIn(r.run("journalctl -u weft"), "opensm.conf:1")
	r.must(r.hasProperty("weft", "MainPID", pid))

	if _, err := r.try("systemctl restart weft"); err == nil {
		t.Error("the start with a bad file succeeded")
	}
	r.must(r.hasProperty("weft", "ExecMainStatus", "2"))
	r.must(r.hasProperty("weft", "SubState", "failed")) // and not auto-restart

	r.put(optionsFile, "sm_priority 1\n")
	instance := "weft@" + r.near.guid()
	r.startUnit(instance)
	r.expectState(r.near, master)
	r.reloadTo(instance, 16)
	r.expectIn(r.run("env -u OSM_CACHE_DIR weft ctl -g %s status", r.near.guid()), "master")
	r.run("systemctl stop %s", instance)
	r.must(r.hasProperty(instance, "Result", "success"))
}

func TestPackageWatchdogRestartsOnlyADaemonThatHangs(t *testing.T) {
	const period = 8 * time.Second
	r := newRig(t)
	r.install(dpkg, "new")
	r.put("/run/systemd/system/weft.service.d/quick.conf", fmt.Sprintf("[Service]\nWatchdogSec=%v\nRestartSec=0\n", period))
	r.run("systemctl daemon-reload")
	r.startUnit("weft")
	pid := r.property("weft", "MainPID")
	for fed := map[string]bool{}; len(fed) < 7; time.Sleep(period / 16) { // it is fed four times in a period
		r.must(r.hasProperty("weft", "MainPID", pid))
		fed[r.property("weft", "WatchdogTimestampMonotonic")] = true
	}

	r.run("kill -STOP %s", pid)
	r.fabric.Reboot(r.cabling.Port(r.far.at).Peer.Node)
	r.eventually(func() error { return r.hasProperty("weft", "NRestarts", "1") })
	r.eventually(r.works)
	r.expectIn(r.run("journalctl -t systemd"), "Watchdog timeout")
}

func TestPackageDebUpgradesAndIsRemoved(t *testing.T) { upgradeAndRemove(newRig(t), dpkg) }
func TestPackageRpmUpgradesAndIsRemoved(t *testing.T) { upgradeAndRemove(newRig(t), rpm) }

func upgradeAndRemove(r *rig, p packager) {
	const ctl, flags = "env -u OSM_CACHE_DIR weft ctl", "WEFT_OPTIONS=--perfmgr\n"
	r.install(p, "old")
	r.put(flagsFile, flags)
	r.startUnit("weft")
	r.run("%s drain spine-0-0:1", ctl)
	pid := r.property("weft", "MainPID")

	r.expectIn(r.run("%s /packages/new.%s", p.install, p.format), "systemctl restart weft.service")
	built, err := os.ReadFile("/packages/version")
	r.must(err)
	r.expectIn(r.run("weft version"), string(built))
	r.expectIn(r.run("cat %s", flagsFile), flags)
	if out, _ := r.try("%s", p.verify); strings.Count(out, "\n") != 1 || !strings.Contains(out, flagsFile) {
		r.Errorf("%s names other files than the edited one:\n%s", p.verify, out)
	}
	r.must(r.hasProperty("weft", "MainPID", pid))
	r.must(r.hasProperty("weft", "UnitFileState", "enabled"))
	r.must(r.hasProperty("weft", "NeedDaemonReload", "no"))
	r.reloadTo("weft", 17) // the new weft ctl asks the old daemon

	before, written := r.fabric.Topology(), r.lftSets.Load()
	if written == 0 {
		r.Error("the old daemon's writes were not counted")
	}
	r.run("systemctl restart weft")
	r.eventually(func() error { return r.hasProperty("weft", "StatusText", upStatus) })
	r.must(r.works())
	status := r.run("%s status --json", ctl)
	r.expectIn(status, `"`+strings.Fields(string(built))[1]+`"`)
	r.expectIn(status, "drained")
	r.run("%s perfmgr sweep", ctl)
	if n := r.lftSets.Load() - written; n > 0 {
		r.Errorf("the new daemon wrote %d blocks of routes", n)
	}
	for at, port := range before.EndPorts() {
		if lid := r.fabric.PortInfo(at).LID(); lid != port.LID {
			r.Errorf("LID %d became %d", port.LID, lid)
		}
	}

	r.run("%s", p.remove)
	r.must(r.hasProperty("weft", "ActiveState", "inactive"))
	if r.fabric.PortInfo(r.home.at).Has(mad.CapIsSM) {
		r.Error("the port still claims to have a manager")
	}
	if left := r.run("find /usr /etc/systemd -name *weft*"); left != "" {
		r.Errorf("the removal left:\n%s", left)
	}
	r.run("test -s /var/cache/opensm/guid2lid")
}
