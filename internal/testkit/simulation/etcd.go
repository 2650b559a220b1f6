package simulation

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weft-sm/weft/internal/madio/task"
	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/internal/testkit/etcdtest"
	"github.com/weft-sm/weft/internal/text/textfile"
)

var promptEtcd = etcdtest.Conditions{Delay: 500 * time.Microsecond}

// sharing is the etcd of the worlds whose managers have one.
type sharing struct {
	etcd *etcdtest.Fake
	// backups restore it, and troubles counts its faults that stand.
	backups  []func()
	troubles int
	// files holds every partition file that a manager has had, by digest.
	files map[string]*partitions
}

func (w *world) setUpEtcd() {
	w.files = map[string]*partitions{}
	if w.Seed%2 == 0 {
		w.etcd = new(etcdtest.Fake)
		w.etcd.Set(promptEtcd)
		w.backups = append(w.backups, w.etcd.Backup())
		w.note("the managers share an etcd")
	}
}

func (w *world) connect(e *executor) shared.Backend {
	if w.etcd == nil {
		return nil
	}
	return w.etcd.Connect(&thread{executor: e})
}

// A thread runs the work that waits for etcd as a task.
type thread struct {
	*executor
	task *task.Task
}

func (t *thread) Go(work func()) {
	t.task = task.New(func(*task.Task) { work() })
	t.executor.Go(t.task.Resume)
}

func (t *thread) Sleep(d time.Duration) {
	sleeper, woken := t.task, false
	t.After(d, func() { woken = true; sleeper.Resume() })
	sleeper.Wait(func() bool { return woken })
}

func (t *thread) Close() { t.task.Cancel() }

func troubleEtcd(w *world) func() {
	if w.etcd == nil {
		return nil
	}
	c := pick(w, []etcdtest.Conditions{{Down: true}, {Down: true}, {Mute: true}, {Delay: 300 * time.Millisecond}, {Delay: 1900 * time.Millisecond}, {Delay: 7 * time.Second}})
	w.backups = append(w.backups, w.etcd.Backup())
	w.troubles++
	return w.undoable(func(broken bool) {
		if w.etcd.Set(c); !broken {
			w.etcd.Set(promptEtcd)
			w.troubles--
		}
	}, fmt.Sprintf("etcd is %+v", c), "etcd is well")
}

// restoreEtcd empties it or goes back to a backup, while there are copies of all that it held.
func restoreEtcd(w *world) func() {
	steady := func() bool {
		return w.etcd != nil && w.troubles == 0 && slices.ContainsFunc(w.managers, func(m *manager) bool { return m.daemon != nil && m.Shared().Leading() }) &&
			!slices.ContainsFunc(w.managers, func(m *manager) bool { return m.daemon != nil && m.Shared().Condition().Unread })
	}
	backup := w.random.IntN(max(len(w.backups), 1))
	if !steady() {
		return nil
	}
	if w.pass(10 * time.Second); steady() {
		w.note("restore etcd from backup %d", backup)
		w.backups[backup]()
		w.pass(15 * time.Second)
	}
	return nil
}

func digestOf(p *partitions) string {
	var lines []textfile.Line
	for text := range strings.Lines(p.text) {
		lines = append(lines, textfile.Line{Text: text})
	}
	return textfile.Digest(lines)
}

// followFile notes which partition file a manager goes by. With etcd, that need not be its own.
func (w *world) followFile(m *manager) {
	p := m.status.Policy()
	if p == m.policy {
		return
	}
	w.disturb()
	if m.applies = m.loaded; w.etcd != nil && (m.loaded == nil || digestOf(m.loaded) != p.Partitions.Digest) {
		m.applies = w.files[p.Partitions.Digest]
	}
	if m.policy != nil && p.Config != m.policy.Config && m.storing { // a reload that had to wait for etcd
		m.loaded = m.applies
	}
	m.policy = p
}
