// Package holds is what one registration of a member knows of its holds, as a state machine.
//
// [Machine.Apply] takes one event: a caller's wish, a reply, or a message of a watch. It returns
// [Effects]: the contexts to end and the calls to make. The package does no I/O, starts no goroutine,
// takes no lock and reads no clock. The code that feeds it events and carries out the effects is
// called the driver here, and is the package agentclient.
//
// Replies and watch messages reach a member by different ways, so they come in any order, and a call
// that got no answer may commit at any later time. Whatever the order, the machine keeps these promises:
//
//   - A token whose release was sent is never handed to a caller again.
//   - A hold ends, and its Do call returns, before its release is sent.
//   - Every grant is in the end either held or released.
//   - News of an older grant than the newest known one changes no hold.
//   - A heartbeat renews the lease only once the drains that it announced have been acted on.
//
// When a member resumes after a missed deadline, a new machine takes over. The promises hold across the two; see resume.go.
//
// Start with slot.go, which is the state of one object. The transcripts in testdata show each race step by step.
package holds
