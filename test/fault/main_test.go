//go:build linux

package fault

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tenure-cp/tenure/test/internal/check"
)

// roleVariable makes the test binary play a part instead of running tests.
const roleVariable = "FAULT_ROLE"

// role has one of its fields set.
type role struct {
	Etcd   *etcdRole
	Member *memberRole
}

func TestMain(m *testing.M) {
	encoded := os.Getenv(roleVariable)
	if encoded == "" {
		os.Exit(m.Run())
	}
	fmt.Fprintln(os.Stderr, "stopped:", play(encoded))
	os.Exit(1)
}

// play returns only if the process cannot go on.
func play(encoded string) error {
	var r role
	if err := json.Unmarshal([]byte(encoded), &r); err != nil {
		return err
	}
	if r.Etcd != nil {
		return r.Etcd.run()
	}
	return r.Member.run()
}

// now reads CLOCK_MONOTONIC, which all processes of a machine share.
func now() check.Instant {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &t) // fails only for a clock that does not exist
	return check.Instant(t.Nano())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
