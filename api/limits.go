package api

import "time"

// Limits on text, in bytes.
const (
	MaxAgentNameBytes  = 63 // fits a Kubernetes label value
	MaxNameBytes       = 253
	MaxObjectPartBytes = 1024
	MaxMessageBytes    = 1024
	MaxShardKeyBytes   = 1024
	MaxSourceBytes     = 2048
)

// Limits on time.
const (
	MinTTL          = 2 * time.Second // etcd raises anything shorter without saying so
	MaxTTL          = time.Hour
	DefaultTTL      = 15 * time.Second
	MaxWait         = 5 * time.Minute
	MaxAgentTimeout = 24 * time.Hour // each of an agent's durations
	MaxReserveFor   = 366 * 24 * time.Hour
	MaxFreeze       = 365 * 24 * time.Hour
)

// Limits on requests.
const (
	MaxRequestBytes = 4 << 20
	MaxBatchItems   = 1000
	MaxAtomicItems  = 100     // with its guards, fits one etcd transaction
	MaxAtomicBytes  = 1 << 20 // as stored
	MaxConfigBytes  = 64 << 10
	MaxConfigDepth  = 32
	MaxMapEntries   = 256 // labels or attributes
	MaxMapBytes     = 32 << 10
	MaxSelectors    = 64 // in one policy
	DefaultPageSize = 100
	MaxPageSize     = 1000
)

// MaxSlots is the most slots that an object can have.
const MaxSlots = 1000

// TicketHeader is the key of the header that gives a call its ticket as soon as it is in a queue.
const TicketHeader = "ticket"

// MaxWeight is the most that one claim can count for in a share.
const MaxWeight = 1_000_000

// MaxResponseBytes is the size of message that a client should accept. Pages and
// watch messages stay below gRPC's default of 4 MiB, but the reply to a batch
// carries the stored config of every claim in it.
const MaxResponseBytes = 128 << 20
