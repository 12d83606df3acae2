package cli

import (
	"testing"

	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/objectarg"
)

func FuzzObjectArgument(f *testing.F) {
	f.Add("Deployment.Apps/a/b@c")
	f.Add("Job./x")
	f.Add(`.a%2Eb%2Fc%25.apps/"x/y"`)
	f.Add("a%2Eb/x")
	f.Fuzz(func(t *testing.T, argument string) {
		flags := objectarg.Flags{Cluster: "root:org", Namespace: "prod"}
		object, err := flags.Parse([]string{argument})
		if err != nil {
			return
		}
		again, err := flags.Parse([]string{objectarg.Format(object)})
		if err != nil || again.Canonical() != object.Canonical() {
			t.Errorf("%q is %#v, which is printed as %q, which is %#v (%v)", argument, object, objectarg.Format(object), again, err)
		}
	})
}
