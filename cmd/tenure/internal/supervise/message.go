package supervise

import (
	"encoding/binary"
	"io"
	"time"

	"golang.org/x/sys/unix"
)

// limits are the first message to the guard. They are as in [Command].
type limits struct {
	Deadline               instant
	Grace, Margin, Silence time.Duration
}

// update is every later message to the guard. Each also says that the parent is running.
type update struct {
	Deadline instant // when the command's permission ends
	Stop     bool    // the command must stop
	Signal   uint8   // to pass on, unless it is 0
}

// report is a message from the guard.
type report struct {
	Group   int32 // the command's process group, to kill if the guard is killed
	Overdue bool  // the deadline passed before the command had ended
}

type message interface{ limits | update | report }

// send fails only if the other process has gone, which each of them finds out in another way.
func send[M message](link io.Writer, m M) { _ = binary.Write(link, binary.NativeEndian, m) }

func receive[M message](link io.Reader) (m M, err error) {
	err = binary.Read(link, binary.NativeEndian, &m)
	return m, err
}

// lastReport reads all that a guard sent before it ended.
func lastReport(link io.Reader) (last report) {
	for {
		next, err := receive[report](link)
		if err != nil {
			return last
		}
		last = next
	}
}

// instant is a reading of the system's monotonic clock, which all processes share. A length of time
// would not do: it would start to count late if either process froze while the message was under way.
type instant int64

func now() instant {
	var reading unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &reading) // it fails only for a clock that does not exist
	return instant(reading.Nano())
}

// instantOf reads the system's clock first, so that a freeze can only make the result earlier.
func instantOf(t time.Time) instant {
	start := now()
	return start + instant(max(time.Until(t), 0))
}

func (i instant) remaining() time.Duration { return time.Duration(i - now()) }
