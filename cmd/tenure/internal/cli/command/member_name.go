package command

import (
	"crypto/rand"
	"fmt"
	"os"
	"strings"

	"github.com/tenure-cp/tenure/api"
)

// MemberName returns a name for this process's member, which says where it runs.
// Containers can share a host name and a process ID, so the name has a random ending.
func MemberName(host string) string {
	const maxHostBytes = 200
	if host == "" || api.ValidateText("host", host, maxHostBytes) != nil {
		host = "run"
	}
	return fmt.Sprintf("%s-%d-%s", host, os.Getpid(), strings.ToLower(rand.Text()[:5]))
}
