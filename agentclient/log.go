package agentclient

import (
	"cmp"
	"log/slog"
	"sync/atomic"

	"google.golang.org/grpc"

	"github.com/tenure-cp/tenure/agentclient/internal/warning"
)

// SetDefaultLogger gives the client a logger, unless it has one. Members that were made before keep their silence.
// It is for a framework that is handed a client, and has a logger of its own.
func (c *Client) SetDefaultLogger(log *slog.Logger) { c.log.set(log) }

var silence = slog.New(slog.DiscardHandler)

// logger is a client's logger, which can be set once.
type logger struct{ given atomic.Pointer[slog.Logger] }

func (l *logger) set(log *slog.Logger) { l.given.CompareAndSwap(nil, log) }
func (l *logger) isSet() bool          { return l.given.Load() != nil }
func (l *logger) get() *slog.Logger    { return cmp.Or(l.given.Load(), silence) }

func (c Config) warningOptions(log *logger) []grpc.DialOption {
	if c.OnWarning != nil {
		return warning.DialOptions(func() bool { return true }, c.OnWarning)
	}
	return warning.DialOptions(log.isSet, func(text string) { log.get().Warn("the server warns of a request", "warning", text) })
}
