package holds_test

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tenure-cp/tenure/agentclient/internal/holds"
	"github.com/tenure-cp/tenure/api"
)

// A transcript is a paragraph of a file in testdata. It starts with comments that state its promise. Each
// further line is a command of [driver], and after "->" all that it brings about. A line with no arrow has no effect.
func TestTranscripts(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatalf("found no transcripts: %v", err)
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for transcript := range strings.SplitSeq(strings.TrimSpace(string(text)), "\n\n") {
			lines := strings.Split(transcript, "\n")
			t.Run(strings.Trim(lines[0], "#. "), func(t *testing.T) { play(t, file, lines) })
		}
	}
}

func play(t *testing.T, file string, lines []string) {
	t.Helper()
	d := newDriver()
	for i, line := range lines {
		if strings.HasPrefix(line, "#") {
			continue
		}
		command, want, _ := strings.Cut(line, "->")
		command = strings.TrimSpace(command)
		var got string
		switch words := strings.Fields(command); words[0] {
		case "known":
			got = strings.Join(d.known(), " ")
		case "may-resume":
			got = fmt.Sprint(d.machine.MayResume(member(words[1:])))
		default:
			got = d.describe(command, d.run(command))
		}
		if got != strings.TrimSpace(want) {
			t.Fatalf("%s:\n%s\nbut got -> %s", file, strings.Join(lines[:i+1], "\n"), got)
		}
	}
}

// describe puts the effects of a command into words.
func (d *driver) describe(command string, effects holds.Effects) string {
	var parts []string
	say := func(happened bool, text string) {
		if happened {
			parts = append(parts, text)
		}
	}
	say(effects.Paused, "paused")
	parts = append(parts, each(effects.Ended, describeEnding)...)
	parts = append(parts, each(effects.Begun, func(h *holds.Hold) string { return "begin " + holdGrant(h) })...)
	for _, key := range slices.Compact(slices.Clone(effects.Changed)) {
		if h := d.machine.Hold(key); h != nil && h.Config() != nil {
			say(true, "config "+h.Config().GetFields()["name"].GetStringValue())
		}
	}
	say(effects.Activated, "active")
	say(effects.Resumed, "resumed")
	say(!effects.RenewFrom.IsZero(), fmt.Sprint("renew from ", effects.RenewFrom.Sub(start)))
	parts = append(parts, each(effects.Releases, describeRelease)...)
	parts = append(parts, each(effects.Cancellations, func(key holds.Key) string { return "cancel " + key.Object().Name })...)
	say(effects.HeartbeatNow, "heartbeat now")
	say(effects.WatchStalled, "stalled")
	say(effects.RestartWatch, "restart watch")
	parts = append(parts, each(effects.Wake, func(key holds.Key) string { return "wake " + key.Object().Name })...)
	next := d.describeNext(strings.Fields(command), effects.Next)
	say(next != "", next)
	return strings.Join(parts, ", ")
}

func each[T any](items []T, describe func(T) string) []string {
	var texts []string
	for _, item := range items {
		texts = append(texts, describe(item))
	}
	slices.Sort(texts)
	return texts
}

func describeEnding(ending holds.Ending) string {
	why := "released"
	if ending.Drain != nil {
		why = ending.Drain.GetReason().String()
	} else if ending.Stale {
		why = "stale"
	}
	return fmt.Sprintf("end %s (%s)", holdGrant(ending.Hold), why)
}

func describeRelease(r *holds.Release) string {
	switch {
	case r.Disown:
		return "send disown " + releaseGrant(r)
	case r.To != nil:
		return "send transfer " + releaseGrant(r)
	default:
		return "send release " + releaseGrant(r)
	}
}

func (d *driver) describeNext(words []string, next holds.Next) string {
	if !slices.Contains([]string{"acquire", "reply", "wake"}, words[0]) {
		return map[holds.Step]string{holds.AwaitChange: "await change", holds.AwaitAnswer: "await answer", holds.Run: "run", holds.Fail: "fail"}[next.Step]
	}
	call := d.calls[words[1]]
	switch next.Step {
	case holds.Ask:
		return "ask " + strings.Join(each(call.Asks, func(w *holds.Want) string { return w.Object.Name }), " ")
	case holds.AwaitChange:
		return "await change"
	case holds.AwaitUser:
		return "await user"
	default:
		result := "return"
		for _, w := range call.Wants {
			if w.Hold != nil {
				result += " " + holdGrant(w.Hold)
			} else {
				result += " " + string(cmp.Or(api.ReasonOf(w.Err), "nothing"))
			}
		}
		return result
	}
}
