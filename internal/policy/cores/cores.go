// Package cores divides the processors between bulk work and answers that must not wait for it.
package cores

import "runtime"

// spare covers the goroutine that reads the port, the MAD I/O actor, the sweeper and an SA worker.
const spare = 4

var count = runtime.GOMAXPROCS(0)

// Count is how many goroutines may do bulk work at one time.
func Count() int { return count }

// Reserve lets more goroutines run than bulk work uses. Go makes one that wakes wait for a time
// slice of 10 ms or more, where the kernel runs a thread that wakes at once.
func Reserve() { runtime.GOMAXPROCS(count + spare) }
