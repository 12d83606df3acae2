package servertest

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

// owner is what a server needs of its test. It leaves out the newer methods of
// testing.TB, such as Output and Context, on which older releases of Ginkgo panic.
type owner interface {
	Helper()
	Cleanup(func())
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

type logWriter struct{ owner }

func (w logWriter) Write(line []byte) (int, error) {
	w.Logf("%s", strings.TrimSuffix(string(line), "\n"))
	return len(line), nil
}

// process owns the servers that belong to no test.
type process struct{ cleanups []func() }

func (p *process) Helper()                           {}
func (p *process) Cleanup(cleanup func())            { p.cleanups = append(p.cleanups, cleanup) }
func (p *process) Logf(format string, args ...any)   { fmt.Fprintf(os.Stderr, format+"\n", args...) }
func (p *process) Errorf(format string, args ...any) { p.Logf(format, args...) }
func (p *process) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }

func (p *process) cleanUp() {
	for _, cleanup := range slices.Backward(p.cleanups) {
		cleanup()
	}
	p.cleanups = nil
}
