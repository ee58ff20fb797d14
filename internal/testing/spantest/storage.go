package spantest

import (
	"context"
	"errors"

	"go.opentelemetry.io/collector/extension/xextension/storage"
)

// Storage is a storage client in memory.
type Storage map[string][]byte

// Get is nil for a key that is not there.
func (s Storage) Get(_ context.Context, key string) ([]byte, error) { return s[key], nil }

// Set stores a value.
func (s Storage) Set(_ context.Context, key string, value []byte) error {
	s[key] = value
	return nil
}

// Delete removes a value.
func (s Storage) Delete(_ context.Context, key string) error {
	delete(s, key)
	return nil
}

// Batch is not offered.
func (Storage) Batch(context.Context, ...*storage.Operation) error { return errors.ErrUnsupported }

// Close keeps the values.
func (Storage) Close(context.Context) error { return nil }
