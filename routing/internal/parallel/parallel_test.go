package parallel_test

import (
	"slices"
	"testing"

	"github.com/weft-sm/weft/routing/internal/parallel"
)

func TestARoundEndsBeforeTheNextBegins(t *testing.T) {
	for _, workers := range []int{1, 2, 7} {
		const rounds = 200
		runs, round := make([]int, 3), 0
		parallel.Rounds(workers, len(runs), func() bool {
			if slices.Min(runs) != round || slices.Max(runs) != round {
				t.Errorf("%d workers: after %d rounds the tasks have run %v times", workers, round, runs)
			}
			round++
			return round <= rounds
		}, func(task int) { runs[task]++ })
		if runs[0] != rounds {
			t.Errorf("%d workers: the tasks ran %v times", workers, runs)
		}
	}
}

func TestAPanicEndsTheRoundsAndReachesTheCaller(t *testing.T) {
	defer func() {
		if cause := recover(); cause != "broken" {
			t.Errorf("got %v", cause)
		}
	}()
	parallel.Rounds(3, 3, func() bool { return true }, func(task int) {
		if task == 1 {
			panic("broken")
		}
	})
}
