// Package fault runs etcd, servers and members as real processes, disturbs them, and
// checks what they did against Tenure's guarantees. It holds only tests, which need
// Linux. docs/reference/testing.md says what is checked.
package fault
