package engine

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"

	"github.com/phasetree/phasetree/internal/model/spanio"
)

type savedNotes interface {
	encode() ([]byte, error)
	decode([]byte) error
}

// Save encodes the notes on running requests, as a gob map from each table's
// name to its entries. Nothing else may use the memory meanwhile.
func (m *Memory) Save() ([]byte, error) {
	tables := map[string][]byte{}
	for name, notes := range m.saved {
		var err error
		if tables[name], err = notes.encode(); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	return encode(tables)
}

// Load takes what Save gave. A table that cannot be read costs only itself.
// Nothing else may use the memory meanwhile.
func (m *Memory) Load(saved []byte) error {
	var tables map[string][]byte
	if err := gob.NewDecoder(bytes.NewReader(saved)).Decode(&tables); err != nil {
		return err
	}
	var errs []error
	for name, entries := range tables {
		if notes := m.saved[name]; notes == nil {
			errs = append(errs, fmt.Errorf("%s: this release keeps no such notes", name))
		} else if err := notes.decode(entries); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", name, err))
		}
	}
	return errors.Join(errs...)
}

type savedNote[V any] struct {
	Key   spanio.Key
	Value V
}

func (n *Notes[V]) encode() ([]byte, error) {
	var entries []savedNote[V]
	for _, shard := range n.shards {
		for key, value := range shard.All {
			entries = append(entries, savedNote[V]{key, *value})
		}
	}
	return encode(entries)
}

func (n *Notes[V]) decode(saved []byte) error {
	var entries []savedNote[V]
	if err := gob.NewDecoder(bytes.NewReader(saved)).Decode(&entries); err != nil {
		return err
	}
	for _, entry := range entries {
		*n.Edit(entry.Key) = entry.Value
	}
	return nil
}

func encode[T any](value T) ([]byte, error) {
	var encoded bytes.Buffer
	err := gob.NewEncoder(&encoded).Encode(value)
	return encoded.Bytes(), err
}
