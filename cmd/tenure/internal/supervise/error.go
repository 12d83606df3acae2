package supervise

import (
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
)

// StartError says why a program cannot be run.
type StartError struct {
	Program string
	Code    int // as in a shell: 127 if it was not found, else 126
	Cause   error
}

func (e *StartError) Error() string {
	return fmt.Sprintf("cannot run %q: %v; check the command after --", e.Program, e.Cause)
}

func startError(program string, err error) *StartError {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err) // each layer only repeats the program's name
	}
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return &StartError{Program: program, Code: 127, Cause: err}
	}
	return &StartError{Program: program, Code: 126, Cause: err}
}

// Check says why program is missing or not executable. It returns nil if the program can be run.
func Check(program string) *StartError {
	if _, err := exec.LookPath(program); err != nil {
		return startError(program, err)
	}
	return nil
}
