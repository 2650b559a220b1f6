// Package exit maps errors to the exit status of a command.
package exit

import "errors"

type badInput struct{ error }

func (e badInput) Unwrap() error { return e.error }

// BadInput marks an error as the fault of the command line or of a file. It passes nil through.
func BadInput(err error) error {
	if err == nil {
		return nil
	}
	return badInput{err}
}

// Status is 0 for success, 2 for bad usage or input, and 1 for a job that failed.
func Status(err error) int {
	switch {
	case err == nil:
		return 0
	case errors.As(err, new(badInput)):
		return 2
	}
	return 1
}
