package keys

import (
	"strconv"

	"github.com/cespare/xxhash/v2"
)

// Every object is in one zone, by its kind and its namespace. Replicas must agree on which, so these numbers and the hash are part of the stored format.
const (
	zones        = 256
	zonesPerKind = 8 // few, since each takes one of a group's guards
)

var zoneKeys = func() (all [zones]string) {
	for i := range all {
		all[i] = ZoneDir + strconv.Itoa(i)
	}
	return all
}()

func firstZone(group, kind string) uint64 {
	return (xxhash.Sum64String(group) ^ xxhash.Sum64String(kind)) % zones
}

// Zone returns the key of the zone of a canonical kind's objects in a namespace.
func Zone(group, kind, namespace string) string {
	return zoneKeys[(firstZone(group, kind)+xxhash.Sum64String(namespace)%zonesPerKind)%zones]
}

// Zones returns the keys of all of a canonical kind's zones.
func Zones(group, kind string) (all []string) {
	for i := range uint64(zonesPerKind) {
		all = append(all, zoneKeys[(firstZone(group, kind)+i)%zones])
	}
	return all
}
