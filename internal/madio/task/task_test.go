package task

import (
	"fmt"
	"strings"
	"testing"
)

func TestATaskRunsOnlyWhenReadyAndUnwindsWhenCancelled(t *testing.T) {
	var ready, passed, unwound, finished bool
	task := New(func(task *Task) {
		defer func() { unwound = true }()
		task.Wait(func() bool { return ready })
		passed = true
		task.Wait(func() bool { return false })
		finished = true
	})
	task.Resume()
	if task.Resume(); passed {
		t.Error("it did not wait")
	}
	ready = true
	task.Resume()
	if task.Cancel(); !passed || !unwound || finished || task.Running() {
		t.Errorf("passed %t, unwound %t, finished %t", passed, unwound, finished)
	}
}

func explode(*Task) { panic("boom") }

func TestAPanicReachesTheActorWithItsStack(t *testing.T) {
	defer func() {
		if cause := fmt.Sprint(recover()); !strings.Contains(cause, "boom") || !strings.Contains(cause, "explode") {
			t.Errorf("recovered %q", cause)
		}
	}()
	New(explode).Resume()
}
