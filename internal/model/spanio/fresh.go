package spanio

import "context"

type freshKey struct{}

// WithFresh says of a batch that its requests, although they have their phases,
// were made in this process just now, and have passed no assembler.
func WithFresh(ctx context.Context) context.Context { return context.WithValue(ctx, freshKey{}, true) }

// IsFresh reports whether WithFresh said so.
func IsFresh(ctx context.Context) bool { return ctx.Value(freshKey{}) != nil }
