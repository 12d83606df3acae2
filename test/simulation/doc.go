// Package simulation runs whole replicas and library members in virtual time, on an etcd and a
// network that are both in memory. It disturbs them with seeded faults, and checks what they did
// against Tenure's guarantees.
//
// It holds only tests. They need the build tag "simulation", which lets them give a server its
// etcd and its listener, and a client its clock. docs/reference/testing.md says how to run them.
package simulation
