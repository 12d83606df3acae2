package api

import (
	"regexp"
	"strconv"
	"strings"

	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

const (
	// DefaultCluster is the cluster of an object that names none.
	DefaultCluster = "default"
	// CoreGroup is another way to write the empty group.
	CoreGroup = "core"
)

// Object is anything that can be owned. Kind and Name are required.
//
// One object can be written in several ways, so compare the results of
// [Object.Canonical], and use them as map keys.
type Object struct {
	Cluster   string // empty means "default"
	Group     string // in any letter case; "core" means the empty group
	Kind      string // in any letter case
	Namespace string
	Name      string
	// Aspect, a lower-case DNS label, names one side of the object that is claimed by itself. It is empty for the plain object.
	Aspect string
	// Slot, from 1, names one of the object's slots, as a grant has given it. It is 0 for the object itself.
	Slot int32
}

// ObjectFromProto converts an object from its wire form, which may be nil.
func ObjectFromProto(o *tenurev1.Object) Object {
	return Object{
		Cluster: o.GetCluster(), Group: o.GetGroup(), Kind: o.GetKind(), Namespace: o.GetNamespace(), Name: o.GetName(),
		Aspect: o.GetAspect(), Slot: o.GetSlot(),
	}
}

// Proto converts the object to its wire form.
func (o Object) Proto() *tenurev1.Object {
	wire := &tenurev1.Object{Cluster: o.Cluster, Group: o.Group, Kind: o.Kind, Namespace: o.Namespace, Name: o.Name}
	if o.Aspect != "" {
		wire.Aspect = new(o.Aspect)
	}
	if o.Slot != 0 {
		wire.Slot = new(o.Slot)
	}
	return wire
}

// Whole returns the object that a slot belongs to, or else o itself.
func (o Object) Whole() Object {
	o.Slot = 0
	return o
}

// Canonical returns the one spelling that all ways to write this object share.
func (o Object) Canonical() Object {
	if o.Cluster == "" {
		o.Cluster = DefaultCluster
	}
	o.Kind = strings.ToLower(o.Kind)
	if o.Group = strings.ToLower(o.Group); o.Group == CoreGroup {
		o.Group = ""
	}
	return o
}

// String writes the object for people, as in "Deployment.apps/prod/web", with
// "#aspect" and "#slot=N" after it if it has those, and "@cluster" unless that is the default.
//
// No two objects are written alike. A namespace or a name that could be taken for
// two parts is in quotes. A kind that holds a dot or a slash is percent-encoded
// behind a dot, as in ".Deployment%2Eapps/web", which is how the command line reads it.
func (o Object) String() string {
	c, s := o.Canonical(), o.Kind
	if strings.ContainsAny(o.Kind, "./") {
		s = "." + escapeKind.Replace(o.Kind)
	}
	if c.Group != "" {
		s += "." + c.Group
	}
	if o.Namespace != "" {
		s += "/" + quoteIfHolds(o.Namespace, "/@") + "/" + quoteIfHolds(o.Name, "#@")
	} else {
		s += "/" + quoteIfHolds(o.Name, "/#@")
	}
	if o.Aspect != "" {
		s += "#" + o.Aspect
	}
	if o.Slot != 0 {
		s += "#slot=" + strconv.Itoa(int(o.Slot))
	}
	if c.Cluster != DefaultCluster {
		s += "@" + o.Cluster
	}
	return s
}

var escapeKind = strings.NewReplacer("%", "%25", ".", "%2E", "/", "%2F")

func quoteIfHolds(part, separators string) string {
	if strings.ContainsAny(part, separators) || strings.HasPrefix(part, `"`) {
		return strconv.Quote(part)
	}
	return part
}

// Validate checks the object, and blames a field such as "object.kind".
func (o Object) Validate() error {
	switch {
	case o.Kind == "":
		return Invalid("object.kind", "is required; give a kind such as \"ConfigMap\"")
	case o.Name == "":
		return Invalid("object.name", "is required; give the object's name")
	}
	for _, part := range [...]struct{ field, text string }{
		{"object.cluster", o.Cluster}, {"object.kind", o.Kind}, {"object.namespace", o.Namespace}, {"object.name", o.Name},
	} {
		if err := ValidateText(part.field, part.text, MaxObjectPartBytes); err != nil {
			return err
		}
	}
	if err := validateFolded("object.kind", o.Kind); err != nil {
		return err
	}
	if err := ValidateAspect("object.aspect", o.Aspect); err != nil {
		return err
	}
	if o.Slot < 0 || o.Slot > MaxSlots {
		return Invalid("object.slot", "is %d, and must be from 1 to %d; give the slot that the grant named", o.Slot, MaxSlots)
	}
	return ValidateGroup("object.group", o.Group)
}

// ValidatePlain is [Object.Validate] for a report, which cannot be about an aspect or a slot.
func (o Object) ValidatePlain() error {
	if o.Aspect != "" {
		return Invalid("object.aspect", "cannot be given, because reports are about the plain object; leave it out")
	}
	if o.Slot != 0 {
		return Invalid("object.slot", "cannot be given, because reports are about the plain object; leave it out")
	}
	return o.Validate()
}

// ValidateWanted is [Object.Validate] for an acquire, which cannot choose its slot.
func (o Object) ValidateWanted() error {
	if o.Slot != 0 {
		return Invalid("object.slot", "cannot be given, because the server chooses the slot; leave it out, and say with \"slots\" how many there are")
	}
	return o.Validate()
}

// ValidateAspect checks that aspect is empty or a lower-case DNS label. An error blames field.
func ValidateAspect(field, aspect string) error {
	if aspect == "" {
		return nil
	}
	return validateLabel(field, aspect, "backup")
}

var apiVersion = regexp.MustCompile(`^(?i)v[0-9]+((alpha|beta)[0-9]+)?$`)

// ValidateGroup checks an API group. It refuses an API version, since two
// versions of one object must not get two owners. An error blames field.
func ValidateGroup(field, group string) error {
	if group == "" {
		return nil
	}
	if err := ValidateText(field, group, MaxObjectPartBytes); err != nil {
		return err
	}
	if err := validateFolded(field, group); err != nil {
		return err
	}
	if bare, _, versioned := strings.Cut(group, "/"); versioned {
		return Invalid(field, "%q includes an API version, which is no part of an object's identity; write %q", group, bare)
	}
	if apiVersion.MatchString(group) {
		return Invalid(field, "%q is an API version, which is no part of an object's identity; leave the group empty or write %q", group, CoreGroup)
	}
	return nil
}

// validateFolded keeps the canonical spelling of a valid object valid. A few letters take more bytes in lower case.
func validateFolded(field, text string) error {
	if len(text) <= MaxObjectPartBytes/2 {
		return nil
	}
	if size := len(strings.ToLower(text)); size > MaxObjectPartBytes {
		return tooLong(field, size, MaxObjectPartBytes)
	}
	return nil
}
