// Package tokenless marks the context of a WhileActive call that makes no use of its token.
// Such a call needs no greater one after a missed deadline, so its member can resume.
package tokenless

import "context"

type key struct{}

// Mark returns ctx with the mark.
func Mark(ctx context.Context) context.Context { return context.WithValue(ctx, key{}, true) }

// Marked reports whether ctx has the mark.
func Marked(ctx context.Context) bool { return ctx.Value(key{}) != nil }
