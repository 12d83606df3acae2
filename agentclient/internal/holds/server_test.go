package holds_test

import (
	"fmt"
	"maps"
	"slices"
)

// server is a model of the server's side of one member. It speaks in the commands of [driver].
type server struct {
	revision int64
	claims   map[string]claim // that the member holds

	activity    string
	activeToken int64

	watchesAll bool
	watchQueue []string // messages that are on their way
}

type claim struct {
	token   int64
	reason  string
	drained int64 // the revision at which it began to drain, or 0
}

func (c claim) text(name string) string {
	if c.drained != 0 {
		return grant(name, c.token) + " DRAINING"
	}
	return grant(name, c.token) + " " + c.reason
}

func (s *server) names() []string { return slices.Sorted(maps.Keys(s.claims)) }

func (s *server) watches(c claim) bool { return c.token != 0 && (s.watchesAll || c.drained != 0) }

// write stores a claim. The zero value ends the hold.
func (s *server) write(name string, next claim) {
	s.revision++
	if s.watches(next) {
		s.watchQueue = append(s.watchQueue, "watch "+next.text(name))
	} else if s.watches(s.claims[name]) {
		s.watchQueue = append(s.watchQueue, "removed "+name)
	}
	s.watchQueue = append(s.watchQueue, fmt.Sprint("synced ", s.revision))
	s.claims[name] = next
	if next.token == 0 {
		delete(s.claims, name)
	}
}

// acquire grants an object if it may, and returns the answer.
func (s *server) acquire(name, reason string) string {
	switch {
	case s.activity != "ACTIVE":
		return "MEMBER_PAUSED"
	case s.claims[name].drained != 0:
		return "CLAIM_DRAINING"
	case s.claims[name].token == 0:
		s.write(name, claim{token: s.revision + 1, reason: reason})
	}
	return s.claims[name].text(name)
}

func (s *server) release(name string, token int64) {
	if s.claims[name].token == token {
		s.write(name, claim{})
	}
}

func (s *server) drain(name string) {
	c := s.claims[name]
	if c.token != 0 && c.drained == 0 {
		c.drained = s.revision + 1
		s.write(name, c)
	}
}

// openWatch drops what is on its way, and sends a snapshot.
func (s *server) openWatch(all bool) {
	s.watchesAll = all
	s.watchQueue = nil
	for _, name := range s.names() {
		if c := s.claims[name]; s.watches(c) {
			s.watchQueue = append(s.watchQueue, "watch "+c.text(name))
		}
	}
	s.watchQueue = append(s.watchQueue, fmt.Sprint("synced ", s.revision))
}

// drains returns the reply to a fetch of the drains, and the revision of the newest.
func (s *server) drains() (reply string, notice int64) {
	reply = fmt.Sprint("fetch ", s.revision)
	for _, name := range s.names() {
		if c := s.claims[name]; c.drained != 0 {
			reply += " " + grant(name, c.token)
			notice = max(notice, c.drained)
		}
	}
	return reply, notice
}

// nextActivity takes the member one step on from ACTIVE, PAUSING or PAUSED, and returns its record.
func (s *server) nextActivity() string {
	s.revision++
	switch s.activity {
	case "ACTIVE":
		s.activity = "PAUSING"
	case "PAUSING":
		s.activity = "PAUSED"
		for _, name := range s.names() {
			s.write(name, claim{})
		}
	default:
		s.activity = "ACTIVE"
		s.activeToken = s.revision
	}
	return fmt.Sprint("member ", s.activity, " ", s.activeToken)
}
