package rules

import (
	"cmp"
	"maps"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// Observation is what a reporter says of an object.
type Observation struct {
	UID         string
	Version     int64
	Labels      map[string]string
	Fingerprint string
	CreateTime  time.Time // zero if unknown
}

// Report takes in an object's facts, and with them decides its owner and its config.
func Report(v View, r Record, s Observation, now time.Time) (changed bool) {
	if r.hasNewerThan(s.Version) {
		return false
	}
	known := r.Facts
	on := objectChange{newObject: r.isOfAnotherObject(s.UID) || known.GetForgetTime() != 0}
	facts := &storev1.Facts{Uid: s.UID, Version: s.Version, Labels: s.Labels, Fingerprint: s.Fingerprint}
	if known == nil || on.newObject {
		on.edited, on.created = true, s.CreateTime
	} else {
		facts.Uid = cmp.Or(s.UID, known.GetUid())
		on.edited = s.Fingerprint != known.GetFingerprint() || !maps.Equal(usersLabels(s.Labels), usersLabels(known.GetLabels()))
	}
	if known != nil && proto.Equal(facts, known) {
		return false
	}
	if on.newObject {
		r.forgetConfig()
	}
	r.Facts = facts
	r.match(v, on, now)
	return true
}

// Forget takes in that an object is gone.
func Forget(v View, r Record, uid string, version int64, now time.Time) (changed bool) {
	if r.hasNewerThan(version) || r.isOfAnotherObject(uid) || !r.Reported() && version == r.Facts.GetVersion() {
		return false
	}
	if r.Reported() {
		r.forgetConfig()
	}
	r.Facts = &storev1.Facts{Uid: cmp.Or(r.Facts.GetUid(), uid), Version: version, ForgetTime: now.UnixMilli()}
	if r.Agent == "" {
		r.Reason = tenurev1.Claim_FORGOTTEN
	}
	r.match(v, objectChange{}, now)
	return true
}

func (r Record) hasNewerThan(version int64) bool {
	return version != 0 && version < r.Facts.GetVersion()
}

func (r Record) isOfAnotherObject(uid string) bool {
	return uid != "" && r.Facts.GetUid() != "" && uid != r.Facts.GetUid()
}

// forgetConfig leaves the object with no config but the one that its present direct claim brought.
func (r Record) forgetConfig() {
	if !r.isDirect() || r.Inherited {
		r.Config = nil
	}
	r.ConfigId, r.Configured = "", r.Config != nil
	if r.Drain != nil {
		r.Drain.EarnedConfigId = nil
	}
}

func usersLabels(all map[string]string) map[string]string {
	users := maps.Clone(all)
	maps.DeleteFunc(users, func(key, _ string) bool { return strings.HasPrefix(key, api.LabelPrefix) })
	return users
}
