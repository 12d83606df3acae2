package mutant

const raceOfAReport = "TestAReportThatRacesAPolicyChangeGetsTheNewPolicy"

// OfPolicies are the mutants of the zones, which a test with one exact order of events must catch.
var OfPolicies = []Mutant{
	{
		Name: "guard on a zone", file: "store/policies.go", Test: raceOfAReport, testDir: "server/internal/engine",
		remove: "\ttx.read(zone)\n",
	},
	{
		Name: "write of a zone", file: "store/policies.go", Test: raceOfAReport, testDir: "server/internal/engine",
		remove: "\t\ttx.putZones(set)\n",
	},
}
