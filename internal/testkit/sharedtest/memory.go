// Package sharedtest gives tests shared records without a manager.
package sharedtest

import (
	"time"

	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/internal/state/statedir"
)

type goroutines struct{}

func (goroutines) Go(work func()) { go work() }
func (goroutines) After(d time.Duration, wake func()) func() bool {
	return time.AfterFunc(d, wake).Stop
}

// Memory returns a store that touches no disk.
func Memory() *shared.Store {
	s, _ := shared.Open(shared.Options{Dir: statedir.Memory(), Executor: goroutines{}}) // there is nothing to read
	return s
}
