package mutant

import "github.com/tenure-cp/tenure/test/internal/check"

const resume = "agentclient/internal/holds/resume.go"

// OfResuming are the mutants that the simulator must catch too. They show only once a member has resumed.
var OfResuming = []Mutant{
	{
		Name: "no resuming of a released token", file: resume, Breaks: check.StopBeforeStart,
		remove: "\t\treturn s.inherited\n", leave: "\t\treturn &Hold{written: s.key, token: s.token}\n",
	},
	{
		Name: "snapshot before resuming", file: resume, Breaks: check.StopBeforeStart,
		remove: "\t\t\ts.inherited = nil\n\t\t\tm.expire(s)\n", leave: "\t\t\tm.begin(s, s.inherited.Object(), s.inherited.reason)\n\t\t\ts.inherited = nil\n",
	},
}
