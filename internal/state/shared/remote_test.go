package shared_test

import (
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/testkit/etcdtest"
)

// A manager wins a fresh election only while it is elected.
type manager struct {
	*shared.Store
	elected atomic.Bool
}

func connect(t *testing.T, etcd *etcdtest.Fake, name string) *manager {
	m := new(manager)
	m.Store, _ = shared.Open(shared.Options{Dir: statedir.Memory(), Executor: goroutines{}, Backend: etcd.Connect(nil), Name: name, Reelect: func() {
		if m.elected.Load() {
			go m.Lead()
		} else {
			go m.Follow()
		}
	}})
	t.Cleanup(m.Close)
	m.Identify(func(shared.Reader) error { return nil })
	m.Start()
	return m
}

func TestADeposedMasterCannotWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		etcd := new(etcdtest.Fake)
		etcd.Set(etcdtest.Conditions{Delay: time.Millisecond})
		old, next := connect(t, etcd, "old"), connect(t, etcd, "next")
		old.Lead()
		change(t, old.Store, "a=1")
		if err := next.Change(t.Context(), set("a=standby")); !errors.Is(err, shared.ErrNotMaster) {
			t.Errorf("a standby got %v", err)
		}
		next.Lead() // and the old one is not told
		change(t, next.Store, "b=2")
		if err := old.Change(t.Context(), set("b=deposed")); !errors.Is(err, shared.ErrNotMaster) {
			t.Errorf("the deposed master got %v", err)
		}
		time.Sleep(time.Minute)
		holds(t, old, "a=1", "b=2")
		holds(t, next, "a=1", "b=2")
	})
}

func TestAChangeThatWasGivenUpNeverOvertakesALaterOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		etcd := new(etcdtest.Fake)
		m, standby := connect(t, etcd, "master"), connect(t, etcd, "standby")
		m.Lead()
		change(t, m.Store, "a=1")
		time.Sleep(time.Second / 2)
		etcd.Set(etcdtest.Conditions{Delay: time.Minute})
		if err := m.Change(t.Context(), set("a=late")); !errors.Is(err, shared.ErrUnavailable) {
			t.Errorf("with etcd stalled: %v", err)
		}
		note(m.Store, "b=noted")
		holds(t, m, "a=1", "b=noted")
		etcd.Set(etcdtest.Conditions{})
		time.Sleep(10 * time.Second)
		change(t, m.Store, "a=3")
		time.Sleep(2 * time.Minute)
		holds(t, standby, "a=3", "b=noted")
	})
}

func TestTheMasterRefillsAnEtcdThatWasRestored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		etcd := new(etcdtest.Fake)
		m := connect(t, etcd, "master")
		m.elected.Store(true)
		m.Lead()
		empty := etcd.Backup()
		change(t, m.Store, "a=1", "b=2")
		earlier := etcd.Backup()
		change(t, m.Store, "a", "b=3", "c=4")
		for _, restore := range []func(){earlier, empty} {
			restore()
			time.Sleep(5 * time.Second)
			newcomer := connect(t, etcd, "newcomer")
			synctest.Wait()
			holds(t, m, "b=3", "c=4")
			holds(t, newcomer, "b=3", "c=4")
		}
	})
}

func TestAMasterWhoseElectionIsHeldUpRefillsEtcdAndChangesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		etcd := new(etcdtest.Fake)
		busy, _ := shared.Open(shared.Options{Dir: statedir.Memory(), Executor: goroutines{}, Backend: etcd.Connect(nil), Name: "busy", Reelect: func() {}})
		defer busy.Close()
		busy.Identify(func(shared.Reader) error { return nil })
		busy.Start()
		empty := etcd.Backup()
		busy.Lead()
		change(t, busy, "a=1")
		time.Sleep(time.Minute)
		empty()
		time.Sleep(10 * time.Second)
		if err := busy.Change(t.Context(), set("a=2")); !errors.Is(err, shared.ErrUnavailable) {
			t.Errorf("a change without an election gave %v", err)
		}
		newcomer := connect(t, etcd, "newcomer")
		synctest.Wait()
		holds(t, newcomer, "a=1")
	})
}
