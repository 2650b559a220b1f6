package smp

import (
	"maps"
	"time"
)

// Since 6.17, Linux holds back an agent's requests while 128 are unanswered, and sends them later,
// however late. A try that has been given up counts until its own timeout, so the pipeline counts it too.
const (
	kernelWindow = 128
	// electionRoom is kept free for SMInfo.
	electionRoom = 4
	// Retries wait while mostAbandoned tries take up room, so that dead devices leave half to the others.
	mostAbandoned = kernelWindow / 2
	// Past fewAbandoned, tries get short timeouts, so that they make room sooner.
	fewAbandoned = kernelWindow / 8
)

// abandoned holds when the kernel gives up each try that the pipeline no longer waits for, by its ID.
type abandoned map[uint32]time.Time

func (a abandoned) expire(now time.Time) {
	maps.DeleteFunc(a, func(_ uint32, end time.Time) bool { return now.After(end.Add(2 * Tick)) })
}

// kernelRoom is how many more tries the kernel would send at once.
func (p *Pipeline) kernelRoom() int {
	return max(kernelWindow, p.MaxWindow) - p.flying - len(p.abandoned)
}

// kernelTimeout is how long the kernel is to accept the answer to a transaction's latest try.
func (p *Pipeline) kernelTimeout(t *transaction) time.Duration {
	switch crowded := len(p.abandoned) > fewAbandoned; {
	case crowded && t.tries == 1 && !t.op.Patient && !t.op.Long:
		return min(p.Timeout, unovertaken*p.window.patience(t.queue.roundTrip))
	case crowded:
		return p.timeout(t.op)
	}
	// A slow device gets longer with each try.
	return p.timeout(t.op) * time.Duration(min(t.tries, p.Retries+1))
}
