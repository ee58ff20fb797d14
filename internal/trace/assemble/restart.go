package assemble

import (
	"context"
	"errors"

	"go.opentelemetry.io/collector/extension/xextension/storage"
)

// notesKey holds the notes in storage. Its number is the version of their format.
const notesKey = "notes.1"

// SaveNotes stores the notes on running requests, so that the next process can
// finish them. The assembler must be idle.
func (a *Assembler) SaveNotes(ctx context.Context, to storage.Client) error {
	if a.StateSize() == 0 {
		return nil
	}
	saved, err := a.memory.Save()
	if err != nil {
		return err
	}
	return to.Set(ctx, notesKey, saved)
}

// LoadNotes takes over what SaveNotes stored. The assembler must be idle.
func (a *Assembler) LoadNotes(ctx context.Context, from storage.Client) error {
	saved, err := from.Get(ctx, notesKey)
	if err != nil || saved == nil {
		return err
	}
	// Deleted first, so that notes which end the process cannot do so twice.
	return errors.Join(from.Delete(ctx, notesKey), a.memory.Load(saved))
}
