package main

import (
	"syscall"
	"testing"
)

// The units do not restart a daemon that exits with status 2, which is what Go gives a crash.
func TestTheWatchdogsSignalDoesNotPassForABadFile(t *testing.T) {
	weft := newHost(t).start("--sim", "fattree2:4")
	must(0, weft.Cmd.Process.Signal(syscall.SIGABRT))(t)
	<-weft.Exited()
	if status := weft.Cmd.ProcessState.Sys().(syscall.WaitStatus); !status.Signaled() || status.Signal() != syscall.SIGABRT {
		t.Errorf("weft ended with %v", weft.Cmd.ProcessState)
	}
}
