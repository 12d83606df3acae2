// Package fights finds the fields of Kubernetes objects that writers keep taking from each other.
//
// It only lists and watches. It keeps a hash of each field, and keeps values only of the few that are in
// dispute. It never keeps one of a Secret. It names a writer only where managedFields proves who that was.
package fights

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tenure-cp/tenure/api"
)

// What stands in a [Fight] for something that has no name or no value.
const (
	Unknown     = "(unknown)"
	Absent      = "(absent)"
	WholeObject = "(object)"
)

// selection is the field of an object that keeps losing a label that the watch selects by.
const selection = "metadata.labels"

// Kind is the shape of a fight.
type Kind string

// The kinds of fight.
const (
	// Overwritten is a field that different writers keep changing back, or adding and removing.
	Overwritten Kind = "OVERWRITTEN"
	// Flapping is a field that changes back and forth quickly under one name, as it does between two copies of a program.
	Flapping Kind = "FLAPPING"
	// Recreated is an object that keeps being deleted and made again.
	Recreated Kind = "RECREATED"
)

// Fight is a field that keeps returning to an earlier value, with the fields that change together with it.
type Fight struct {
	Object    api.Object `json:"-"`
	Kind      Kind       `json:"type"`
	Field     string     `json:"field"`
	Fields    []string   `json:"fields"` // Field is the first
	Writers   []string   `json:"writers"`
	Reversals int        `json:"reversals"`
	Values    []string   `json:"values"` // a few that Field has had; none for a Secret
}

// Advice says what would end the fight.
func (f Fight) Advice() string {
	known := slices.DeleteFunc(slices.Clone(f.Writers), func(name string) bool { return name == Unknown })
	names := strings.Join(known, ", ")
	const askAuditLog = "Kubernetes does not record who; the API server's audit log does."
	switch {
	case f.Field == selection:
		return "It keeps leaving the selector and coming back. Watch it with no selector, to see the label and its writers."
	case len(known) == 0:
		return "Its managedFields name no writer; the API server's audit log does. Leave the field to one of them."
	case f.Kind == Recreated:
		return fmt.Sprintf("Something deletes what %s makes. %s Give the object to one of them, with a claim or a policy.", names, askAuditLog)
	case f.Kind == Flapping:
		return fmt.Sprintf("It flaps under one name, so two copies of %s may be running. Run only one, or have each take a claim on the object before it writes.", names)
	case len(known) == 1:
		return fmt.Sprintf("Something undoes what %s writes. %s Leave the field to one writer.", names, askAuditLog)
	case f.Field == "spec.replicas":
		return "Leave the field to one writer. If one is an autoscaler, take spec.replicas out of what the other applies."
	default:
		return fmt.Sprintf("Leave the field to one of its writers (%s). If they manage whole objects of this kind, give each its own with a policy or a claim.", names)
	}
}
