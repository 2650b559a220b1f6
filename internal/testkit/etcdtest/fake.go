// Package etcdtest has a stand-in for etcd that stalls and fails on request, and runs real ones.
package etcdtest

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/weft-sm/weft/internal/state/shared"
)

// timeout is when a request is given up.
const timeout = 4 * time.Second

var errTimeout = errors.New("etcd: no answer in time")

// Conditions are how a Fake serves. The zero value serves at once.
type Conditions struct {
	// Down refuses every request.
	Down bool
	// Delay is how long a request takes to arrive, and then its answer. One that is given up still arrives.
	Delay time.Duration
	// Mute stores what it is asked to, and loses the answer.
	Mute bool
}

// A Fake is one subnet's journal. The zero value is empty.
type Fake struct {
	mu         sync.Mutex
	conditions Conditions
	entries    []*[]byte
	clients    []*client
}

// Set changes the conditions.
func (f *Fake) Set(c Conditions) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.conditions = c
}

// Backup returns what restores the journal as it is now.
func (f *Fake) Backup() (restore func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	entries := slices.Clone(f.entries)
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.entries = slices.Clone(entries)
	}
}

// A Thread runs one client's work, which sleeps.
type Thread interface {
	Go(work func())
	Sleep(d time.Duration)
	After(d time.Duration, wake func()) (stop func() bool)
	// Close ends the work, or waits for it.
	Close()
}

// Connect returns one manager's client. With a nil thread it uses goroutines.
func (f *Fake) Connect(thread Thread) shared.Backend {
	if thread == nil {
		thread = &goroutines{closed: make(chan struct{})}
	}
	return &client{Thread: thread, fake: f}
}

type client struct {
	Thread
	fake *Fake
	// last is the entry that it has last read or written.
	last    *[]byte
	changed func()
}

func (c *client) Watch(changed func()) {
	c.fake.mu.Lock()
	defer c.fake.mu.Unlock()
	c.changed, c.fake.clients = changed, append(c.fake.clients, c)
}

func (c *client) Close() {
	c.fake.mu.Lock()
	c.fake.clients = slices.DeleteFunc(c.fake.clients, func(other *client) bool { return other == c })
	c.fake.mu.Unlock()
	c.Thread.Close()
}

// request has serve run under the fake's lock.
func (c *client) request(writes bool, serve func()) error {
	arrive := func() {
		c.fake.mu.Lock()
		defer c.fake.mu.Unlock()
		serve()
	}
	c.fake.mu.Lock()
	now := c.fake.conditions
	c.fake.mu.Unlock()
	switch {
	case now.Down:
		c.Sleep(time.Millisecond)
		return errors.New("etcd: connection refused")
	case 2*now.Delay > timeout || now.Mute && writes:
		c.After(now.Delay, arrive)
		c.Sleep(timeout)
		return errTimeout
	}
	c.Sleep(now.Delay)
	arrive()
	c.Sleep(now.Delay)
	return nil
}

func (c *client) Read() (entries [][]byte, whole bool, _ error) {
	var all []*[]byte
	if err := c.request(false, func() { all = c.fake.entries }); err != nil {
		return nil, false, err
	}
	i := slices.Index(all, c.last)
	whole, c.last = i < 0 && (c.last != nil || len(all) > 0), nil
	for _, entry := range all[i+1:] {
		entries = append(entries, *entry)
	}
	if len(all) > 0 {
		c.last = all[len(all)-1]
	}
	return entries, whole, nil
}

func (c *client) Write(entry []byte, whole bool) error {
	f, expected, moved := c.fake, c.last, false
	err := c.request(true, func() {
		if n := len(f.entries); n == 0 && expected != nil || n > 0 && f.entries[n-1] != expected {
			moved = true
			return
		}
		if whole {
			f.entries = nil
		}
		f.entries = append(f.entries, &entry)
		for _, other := range f.clients {
			if other != c {
				other.After(f.conditions.Delay, other.changed)
			}
		}
	})
	switch {
	case err != nil:
		return err
	case moved:
		return shared.ErrMoved
	}
	c.last = &entry
	return nil
}

type goroutines struct {
	running sync.WaitGroup
	closed  chan struct{}
}

func (g *goroutines) Go(work func()) { g.running.Go(work) }

func (g *goroutines) After(d time.Duration, wake func()) func() bool {
	return time.AfterFunc(d, wake).Stop
}

func (g *goroutines) Sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-g.closed:
	}
}

func (g *goroutines) Close() {
	close(g.closed)
	g.running.Wait()
}
