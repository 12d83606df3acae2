// Package ctrl makes a controller-runtime reconciler exclusive, or shards it over replicas,
// without a change to its body.
//
// [Join] adds a member to a manager. A [Guard] then gives a controller four parts: a wrapper that calls the
// reconciler only while this process holds the object, a source that requeues objects when they are gained,
// a queue that hands out no others, and a client whose writes are fenced. With [ShardedCache], each replica
// caches only the objects that it holds.
package ctrl
