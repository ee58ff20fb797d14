package assemble

import (
	"context"
	"errors"

	"go.opentelemetry.io/collector/extension/xextension/storage"
)

// The keys in storage. Each number is the version of a format.
const notesKey, suspendedKey = "notes.1", "suspended.1"

// SaveNotes stores the notes on running requests, and the suspended ones, so
// that the next process can finish them. The assembler must be idle.
func (a *Assembler) SaveNotes(ctx context.Context, to storage.Client) error {
	save := func(key string, encode func() ([]byte, error)) error {
		saved, err := encode()
		if err != nil {
			return err
		}
		return to.Set(ctx, key, saved)
	}
	var err error
	if a.StateSize() > 0 {
		err = save(notesKey, a.memory.Save)
	}
	if a.suspended != nil {
		err = errors.Join(err, save(suspendedKey, a.suspended.encode))
	}
	return err
}

// LoadNotes takes over what SaveNotes stored, and expects a call of that. The assembler must be idle.
func (a *Assembler) LoadNotes(ctx context.Context, from storage.Client) error {
	a.stores.Store(true)
	load := func(key string, decode func([]byte) error) error {
		saved, err := from.Get(ctx, key)
		if err != nil || saved == nil {
			return err
		}
		// Deleted first, so that notes which end the process cannot do so twice.
		return errors.Join(from.Delete(ctx, key), decode(saved))
	}
	return errors.Join(load(notesKey, a.memory.Load), load(suspendedKey, a.resume))
}
