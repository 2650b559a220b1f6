package actors

import "sync"

// A pool runs the mailboxes of the switch actors on a few goroutines. With one each, hundreds would
// stand between the processors and a host's query, and each would grow a new stack.
type pool struct {
	mu      sync.Mutex
	waiting []func()
	// vacant is how many more goroutines may start. They end when nothing waits.
	vacant int
}

// Schedule implements actor.Dispatcher.
func (p *pool) Schedule(mailbox func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.waiting = append(p.waiting, mailbox); p.vacant > 0 {
		p.vacant--
		go p.work()
	}
}

// Throughput is the library's usual number of messages between yields.
func (p *pool) Throughput() int { return 300 }

func (p *pool) work() {
	for mailbox := p.next(); mailbox != nil; mailbox = p.next() {
		mailbox()
	}
}

func (p *pool) next() (mailbox func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.waiting) == 0 {
		p.vacant++
		return nil
	}
	mailbox, p.waiting[0], p.waiting = p.waiting[0], nil, p.waiting[1:]
	return mailbox
}
