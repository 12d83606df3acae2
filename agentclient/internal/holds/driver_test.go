package holds_test

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/tenure-cp/tenure/agentclient/internal/holds"
	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// driver turns lines of text into events. A grant is written NAME:TOKEN. A claim is a grant and
// then any of: a reason other than ACQUIRED, DRAINING, and config=NAME for a policy's config.
//
//	acquire CALL NAME,... [do] [wait] [preempt] [atomic]   a call begins; "do" is one whose user never releases
//	reply CALL ANSWER, ...      each is a claim, the reason of a refusal, or "lost"
//	wake CALL [timeout]         abandon CALL
//	release|disown|transfer GRANT
//	answer GRANT [REASON] [retried]   the server's verdict on a release
//	cancelled NAME [CLAIM]      refuse GRANT: an update finds the token stale
//	work GRANT                  return GRANT
//	lead [tokenless]            unlead: a WhileActive call begins and ends
//	member ACTIVITY TOKEN       heartbeat SECOND [notice=REVISION] [confirms=TOKEN]
//	all                         open: a watch opens, and its snapshot begins
//	watch CLAIM                 removed NAME      synced REVISION
//	fetch REVISION [GRANT...]   stop
//	resume ACTIVITY TOKEN [notice=REVISION]   a new machine takes over from the stopped one
//	release-old GRANT           a user releases the hold of an earlier machine
//	known                       lists the objects that the machine remembers
//	may-resume ACTIVITY TOKEN   says whether the member may resume with this record
type driver struct {
	machine  *holds.Machine
	now      time.Time
	calls    map[string]*holds.Acquire
	holds    map[string]*holds.Hold      // the first hold of each grant
	releases map[string][]*holds.Release // sent and unanswered, by grant
	configs  map[string]*structpb.Struct
	oldHolds map[string]*holds.Hold // those of earlier machines
}

var start = time.Unix(1e9, 0)

// newDriver returns that of an active member with a TTL of 8 s.
func newDriver() *driver {
	d := &driver{
		now:      start,
		calls:    map[string]*holds.Acquire{},
		configs:  map[string]*structpb.Struct{},
		oldHolds: map[string]*holds.Hold{},
	}
	d.replaceMachine()
	d.run("member ACTIVE 1")
	return d
}

func (d *driver) replaceMachine() {
	d.machine = holds.New(holds.Config{TTL: 8 * time.Second, Term: holds.LessMargin(8 * time.Second), Registered: d.now})
	maps.Copy(d.oldHolds, d.holds)
	d.holds = map[string]*holds.Hold{}
	d.releases = map[string][]*holds.Release{}
}

func member(words []string) *tenurev1.Member {
	return &tenurev1.Member{Activity: tenurev1.Member_Activity(tenurev1.Member_Activity_value[words[0]]), ActiveToken: number(words[1])}
}

func object(name string) api.Object { return api.Object{Kind: "ConfigMap", Name: name} }

func grant(name string, token int64) string { return fmt.Sprintf("%s:%d", name, token) }

func holdGrant(h *holds.Hold) string { return grant(h.Object().Name, h.Token()) }

func releaseGrant(r *holds.Release) string { return grant(r.Object().Name, r.Token) }

func number(text string) int64 {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		panic(err)
	}
	return n
}

// option returns the value of a word NAME=VALUE, or "0".
func option(words []string, name string) string {
	for _, word := range words {
		if value, ok := strings.CutPrefix(word, name+"="); ok {
			return value
		}
	}
	return "0"
}

func (d *driver) claim(words []string) *tenurev1.Claim {
	name, token, _ := strings.Cut(words[0], ":")
	claim := &tenurev1.Claim{Object: object(name).Proto(), Token: new(number(token)), State: tenurev1.Claim_HELD, Reason: tenurev1.Claim_ACQUIRED}
	for _, word := range words[1:] {
		config, isConfig := strings.CutPrefix(word, "config=")
		switch {
		case word == "DRAINING":
			claim.State = tenurev1.Claim_DRAINING
			claim.Reason = tenurev1.Claim_REVOKED
		case isConfig:
			if d.configs[config] == nil {
				d.configs[config] = &structpb.Struct{Fields: map[string]*structpb.Value{"name": structpb.NewStringValue(config)}}
			}
			claim.Config = d.configs[config]
			claim.Policy = api.PolicyName{Name: "general"}.Proto()
		default:
			claim.Reason = tenurev1.Claim_Reason(tenurev1.Claim_Reason_value[word])
		}
	}
	return claim
}

func failure(word string) error {
	if word == "lost" {
		return status.Error(codes.Unavailable, "lost by the test")
	}
	return api.Errorf(api.Reason(word), "refused by the test")
}

// run applies the event of one line.
func (d *driver) run(line string) holds.Effects {
	words := strings.Fields(line)
	effects := d.machine.Apply(d.event(words[0], words[1:]))
	if words[0] == "open" {
		effects = d.machine.Apply(&holds.WatchDelivered{Now: d.now, Fresh: true})
	}
	for _, h := range effects.Begun {
		if d.holds[holdGrant(h)] == nil {
			d.holds[holdGrant(h)] = h
		}
	}
	for _, r := range effects.Releases {
		d.releases[releaseGrant(r)] = append(d.releases[releaseGrant(r)], r)
	}
	return effects
}

func (d *driver) event(verb string, args []string) holds.Event {
	has := func(word string) bool { return slices.Contains(args, word) }
	switch verb {
	case "acquire":
		d.calls[args[0]] = newCall(strings.Split(args[1], ","), has)
		return &holds.AcquireStarted{Call: d.calls[args[0]]}
	case "reply":
		d.setAnswers(d.calls[args[0]], strings.Split(strings.Join(args[1:], " "), ","))
		return &holds.AcquireAnswered{Call: d.calls[args[0]]}
	case "wake":
		return &holds.AcquireWoken{Call: d.calls[args[0]], TimedOut: has("timeout")}
	case "abandon":
		return &holds.AcquireAbandoned{Call: d.calls[args[0]]}
	case "release", "disown":
		return &holds.ReleaseRequested{Hold: d.holds[args[0]], Intent: holds.Intent{Disown: verb == "disown"}}
	case "transfer":
		return &holds.ReleaseRequested{Hold: d.holds[args[0]], Intent: holds.Intent{To: &holds.Successor{Agent: "b"}}}
	case "answer":
		answer := &holds.ReleaseAnswered{Release: d.releases[args[0]][0], Retried: has("retried")}
		d.releases[args[0]] = d.releases[args[0]][1:]
		if len(args) > 1 {
			answer.Err = failure(args[1])
		}
		return answer
	case "cancelled":
		cancelled := &holds.PreemptionCancelled{Key: holds.KeyOf(object(args[0]))}
		if len(args) > 1 {
			cancelled.Granted = d.claim(args[1:])
		}
		return cancelled
	case "refuse":
		return &holds.TokenRefused{Hold: d.holds[args[0]], Refusal: failure("STALE_TOKEN")}
	case "work":
		return &holds.WorkRequested{Hold: d.holds[args[0]]}
	case "return":
		return &holds.WorkReturned{Hold: d.holds[args[0]]}
	case "lead":
		return &holds.ActiveWorkStarted{Tokenless: has("tokenless")}
	case "unlead":
		return &holds.ActiveWorkReturned{}
	case "resume":
		from := d.machine
		d.replaceMachine()
		return &holds.TakenOver{From: from, Reply: &tenurev1.HeartbeatResponse{Member: member(args), NoticeRevision: number(option(args, "notice"))}}
	case "release-old":
		return &holds.InheritedReleased{Hold: d.oldHolds[args[0]]}
	case "stop":
		return &holds.WorkStopped{}
	default:
		return d.serverEvent(verb, args)
	}
}

func (d *driver) serverEvent(verb string, args []string) holds.Event {
	watched := func(kind tenurev1.WatchClaimsResponse_Event_Type, claim *tenurev1.Claim) holds.Event {
		events := []*tenurev1.WatchClaimsResponse_Event{{Type: kind, Claim: claim}}
		return &holds.WatchDelivered{Now: d.now, Message: &tenurev1.WatchClaimsResponse{Events: events}}
	}
	switch verb {
	case "member":
		return &holds.MemberSeen{Member: member(args)}
	case "heartbeat":
		d.now = start.Add(time.Duration(number(args[0])) * time.Second)
		reply := &tenurev1.HeartbeatResponse{Member: d.machine.Member(), NoticeRevision: number(option(args, "notice"))}
		return &holds.HeartbeatAnswered{Sent: d.now, Now: d.now, Known: d.machine.Member(), StoppedToken: number(option(args, "confirms")), Reply: reply}
	case "all":
		return &holds.AllHoldsNeeded{}
	case "open":
		return &holds.WatchOpened{Now: d.now}
	case "watch":
		return watched(tenurev1.WatchClaimsResponse_Event_CHANGED, d.claim(args))
	case "removed":
		return watched(tenurev1.WatchClaimsResponse_Event_REMOVED, &tenurev1.Claim{Object: object(args[0]).Proto()})
	case "synced":
		return &holds.WatchDelivered{Now: d.now, Message: &tenurev1.WatchClaimsResponse{Synced: true, Revision: number(args[0])}}
	case "fetch":
		fetched := &holds.DrainsFetched{Now: d.now, Revision: number(args[0])}
		for _, draining := range args[1:] {
			fetched.Claims = append(fetched.Claims, d.claim([]string{draining, "DRAINING"}))
		}
		return fetched
	default:
		panic("no such command: " + verb)
	}
}

func newCall(names []string, has func(string) bool) *holds.Acquire {
	call := &holds.Acquire{Atomic: has("atomic")}
	for _, name := range names {
		w := &holds.Want{Object: object(name), UserReleases: !has("do")}
		w.Item.Preempt = has("preempt")
		if has("wait") {
			w.Until = start.Add(time.Hour)
		}
		call.Wants = append(call.Wants, w)
	}
	return call
}

func (d *driver) setAnswers(call *holds.Acquire, answers []string) {
	for i, w := range call.Asks {
		words := strings.Fields(answers[i])
		if strings.Contains(words[0], ":") {
			w.Answer = holds.Answer{Granted: d.claim(words)}
		} else {
			w.Answer = holds.Answer{Err: failure(words[0])}
		}
	}
}

// known returns the names of the objects that the machine remembers, in order.
func (d *driver) known() []string {
	var names []string
	for key := range d.machine.Keys() {
		names = append(names, key.Object().Name)
	}
	slices.Sort(names)
	return names
}
