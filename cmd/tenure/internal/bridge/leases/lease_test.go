package leases

import (
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
)

func TestParse(t *testing.T) {
	for flag, want := range map[string]Target{
		"etcd:b=2, a=1": {"etcd", "", "a=1,b=2"}, "etcd": {}, "etcd: ": {}, "etcd:a in": {}, "Etcd:a=1": {},
		"etcd@prod:a=1": {"etcd", "prod", "a=1"}, "etcd@:a=1": {}, "@prod:a=1": {}, "etcd@a@b:a=1": {}, "etcd@Prod:a=1": {}, "etcd@prod": {},
	} {
		if got, err := Parse(flag); got != want || (err != nil) != (want == Target{}) {
			t.Errorf("Parse(%q) = %v, %v; want %v", flag, got, err, want)
		}
	}
}

func TestPodName(t *testing.T) {
	for _, c := range []struct{ lease, etcd, component, want string }{
		{"etcd-main-0", "etcd-main", memberComponent, "etcd-main-0"},
		{"eu-1-etcd-main-12", "etcd-main", memberComponent, "etcd-main-12"},
		{"etcd-etcd-0", "etcd", memberComponent, "etcd-0"},
		{"myetcd-0", "etcd", memberComponent, "myetcd-0"},
		{"web-etcd-0", "etcd", "", "web-etcd-0"},
		{"solo", "", memberComponent, "solo"},
	} {
		lease := &coordinationv1.Lease{}
		lease.Name, lease.Labels = c.lease, map[string]string{etcdLabel: c.etcd, componentLabel: c.component}
		if got := podName(lease); got != c.want {
			t.Errorf("the pod of %s is %s, want %s", c.lease, got, c.want)
		}
	}
}

func TestMalformedHolders(t *testing.T) {
	for _, holder := range []*string{nil, new("id"), new("id:"), new("id::role"), new("a:b:c:d")} {
		if report, err := reportOf(&coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{HolderIdentity: holder}}); err == nil {
			t.Errorf("a malformed holder gave %v", report)
		}
	}
}

func TestRenewalDistrustsTheHoldersClock(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	for name, c := range map[string]struct {
		before        renewal
		written, want int64
	}{
		"first seen":           {renewal{}, 10, 10},
		"first seen, and fast": {renewal{}, 900, 102},
		"renewed":              {renewal{at(70), at(70)}, 101, 101},
		"renewed, and slow":    {renewal{at(10), at(70)}, 40, 100},
		"unchanged, and fast":  {renewal{at(900), at(70)}, 900, 70},
		"turned back":          {renewal{at(70), at(70)}, 10, 70},
	} {
		if got := c.before.next(at(c.written), at(100), at(102)).seen; !got.Equal(at(c.want)) {
			t.Errorf("%s: seen at %d, want %d", name, got.Unix(), c.want)
		}
	}
}
