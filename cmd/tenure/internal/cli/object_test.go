package cli

import "testing"

func FuzzObjectArgument(f *testing.F) {
	f.Add("Deployment.Apps/a/b@c")
	f.Add("Job./x")
	f.Add(`.a%2Eb%2Fc%25.apps/"x/y"`)
	f.Add("a%2Eb/x")
	f.Fuzz(func(t *testing.T, argument string) {
		flags := objectFlags{cluster: "root:org", namespace: "prod"}
		object, err := flags.parse([]string{argument})
		if err != nil {
			return
		}
		again, err := flags.parse([]string{objectArgument(object)})
		if err != nil || again.Canonical() != object.Canonical() {
			t.Errorf("%q is %#v, which is printed as %q, which is %#v (%v)", argument, object, objectArgument(object), again, err)
		}
	})
}
