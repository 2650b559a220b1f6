//go:build guest

// Package kernel_test runs weft, OpenSM and the diagnostics on a real kernel's InfiniBand stack.
// Virtual adapters join that stack to the embedded fabric. The tests change the machine's devices,
// so only the run script starts them, inside a virtual machine.
package kernel_test
