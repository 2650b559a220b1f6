package jobs

import (
	"fmt"
	"testing"

	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/testkit/sharedtest"
)

func TestJobsDoNotPileUp(t *testing.T) {
	store := sharedtest.Memory()
	defer store.Close()
	add := func(name string, exclusive bool, want string, guids ...statedir.Hex) {
		t.Helper()
		var ended []string
		err := store.Change(t.Context(), func(tx *shared.Tx) (err error) {
			ended, err = Add(tx, Job{Name: name, Rails: [][]statedir.Hex{guids}}, exclusive)
			return err
		})
		if err != nil || fmt.Sprint(ended) != want {
			t.Errorf("%s has ended %v, and not %s: %v", name, ended, want, err)
		}
	}
	add("z", false, "[]", 1, 2)
	add("apart", true, "[]", 3, 4)
	for i := range MaxSharing - 1 {
		add(fmt.Sprint("shares", i), false, "[]", 2, 5)
	}
	add("shares0", false, "[]", 2, 5) // in its own place
	add("one-too-many", false, "[z]", 2)
	add("alone", true, "[shares1 shares2 shares3 shares4 shares5 shares6 shares0]", 5)
	var names []string
	for _, job := range List(store) {
		names = append(names, job.Name)
	}
	if fmt.Sprint(names) != "[apart one-too-many alone]" {
		t.Errorf("the jobs are %v", names)
	}
}
