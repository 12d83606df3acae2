package cli

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/servertest"
)

// The exit codes that the manual promises.
const (
	exitFailure = 1
	exitRefused = 3
)

// waitLimit is how long a test waits for what should happen at once.
const waitLimit = time.Minute

// world is a real server, and a directory in which to run real processes against it.
type world struct {
	testing.TB
	addr, dir string
	server    *servertest.Server
	client    *agentclient.Client
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	return (&world{TB: t, dir: t.TempDir()}).serve()
}

func (w *world) serve() *world {
	var err error
	w.server = servertest.Start(w.TB)
	w.addr = w.server.GRPCAddr()
	w.client, err = agentclient.New(agentclient.Config{Endpoints: []string{w.addr}})
	w.check(err)
	w.Cleanup(func() { w.check(w.client.Close()) })
	return w
}

func (w *world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// hold has a new member of agent hold kind/0 and up.
func (w *world) hold(agent, kind string, count int) {
	registered, err := tenurev1.NewMemberServiceClient(w.client.Conn()).Register(w.Context(),
		&tenurev1.RegisterRequest{Agent: agent, Name: "pod-1", Ttl: durationpb.New(time.Hour), Report: &tenurev1.Report{Role: "Leader"}})
	w.check(err)
	for first := 0; first < count; first += api.MaxBatchItems {
		batch := &tenurev1.BatchAcquireRequest{MemberUid: registered.GetMember().GetUid()}
		for i := first; i < min(first+api.MaxBatchItems, count); i++ {
			batch.Items = append(batch.Items, &tenurev1.BatchAcquireRequest_Item{Object: &tenurev1.Object{Kind: kind, Name: strconv.Itoa(i)}})
		}
		_, err := tenurev1.NewClaimServiceClient(w.client.Conn()).BatchAcquire(w.Context(), batch)
		w.check(err)
	}
}

func (w *world) report(jobs []string) {
	facts := make([]agentclient.Facts, len(jobs))
	for i, name := range jobs {
		facts[i].Object = api.Object{Kind: "Job", Namespace: "prod", Name: name}
	}
	w.check(w.client.ReportObjects(w.Context(), facts))
}

func (w *world) reportMany(count int) {
	jobs := make([]string, count)
	for i := range jobs {
		jobs[i] = strconv.Itoa(i)
	}
	w.report(jobs)
}

// preempt has a new member of agent ask once for an object that is held.
func (w *world) preempt(agent, kind, name string) {
	registered, err := tenurev1.NewMemberServiceClient(w.client.Conn()).Register(w.Context(),
		&tenurev1.RegisterRequest{Agent: agent, Name: "pod-1", Ttl: durationpb.New(time.Hour)})
	w.check(err)
	_, err = tenurev1.NewClaimServiceClient(w.client.Conn()).Acquire(w.Context(), &tenurev1.AcquireRequest{
		MemberUid: registered.GetMember().GetUid(), Object: &tenurev1.Object{Kind: kind, Name: name}, Priority: 10, Preempt: true,
	})
	if api.ReasonOf(command.FromStub(err)) != api.ReasonClaimDraining {
		w.Fatalf("the preemption began no drain: %v", err)
	}
}

// claim returns the claim of Job/x, which [world.run] asks for.
func (w *world) claim() *tenurev1.Claim {
	claim, err := w.client.GetClaim(w.Context(), api.Object{Kind: "Job", Name: "x"})
	w.check(err)
	return claim
}

func (w *world) members() []*tenurev1.Member {
	reply, err := tenurev1.NewMemberServiceClient(w.client.Conn()).ListMembers(w.Context(), &tenurev1.ListMembersRequest{})
	w.check(err)
	return reply.GetMembers()
}

func (w *world) eventually(condition func() bool) bool {
	for deadline := time.Now().Add(waitLimit); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if condition() {
			return true
		}
	}
	return false
}

// await returns a file's text once it matches pattern.
func (w *world) await(file, pattern string) string {
	w.Helper()
	var text []byte
	matches := regexp.MustCompile("(?m)" + pattern).Match
	if !w.eventually(func() bool { text, _ = os.ReadFile(filepath.Join(w.dir, file)); return matches(text) }) {
		w.Fatalf("%s never matched %q:\n%s", file, pattern, text)
	}
	return string(text)
}

func (w *world) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env = w.dir, append(os.Environ(), "TENURE_ENDPOINTS="+w.addr, noRaceSleep)
	return cmd
}

// process is a running "tenure claim run".
type process struct {
	*os.Process
	w      *world
	output strings.Builder
	ended  chan struct{}
	code   int
}

// run starts script under a claim on Job/x.
func (w *world) run(script string, flags ...string) *process {
	args := append([]string{"claim", "run", "Job/x", "--agent", "jobs"}, flags...)
	cmd := w.command("tenure", append(args, "--", "sh", "-c", script)...)
	p := &process{w: w, ended: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &p.output, &p.output
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // away from the terminal of whoever runs the tests
	cmd.WaitDelay = waitLimit
	w.check(cmd.Start())
	p.Process = cmd.Process
	go func() {
		p.code = exitCodeOf(cmd.Wait())
		close(p.ended)
	}()
	w.Cleanup(func() {
		_ = p.Kill()
		<-p.ended
	})
	return p
}

// exits expects the process to end with a code, and with text among its output.
func (p *process) exits(code int, text string) {
	p.w.Helper()
	select {
	case <-p.ended:
	case <-time.After(waitLimit):
		p.w.Fatal("tenure did not end")
	}
	if p.code != code || !strings.Contains(p.output.String(), text) {
		p.w.Fatalf("tenure exited %d with %q; want %d with %q", p.code, p.output.String(), code, text)
	}
}

func exitCodeOf(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	if err != nil {
		return -2
	}
	return 0
}
