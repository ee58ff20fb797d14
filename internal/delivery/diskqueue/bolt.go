package diskqueue

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime/debug"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// errDamaged marks what no later try will mend.
var errDamaged = errors.New("damaged")

// boltFile is a file of the stock file_storage extension, opened so that damage cannot end the process.
type boltFile struct {
	db *bbolt.DB
}

func openBolt(path string) (*boltFile, error) {
	f := new(boltFile)
	err := recovering(func() (err error) {
		// Opened for writing, bbolt walks the file in a goroutine, whose panic cannot be caught.
		f.db, err = bbolt.Open(path, 0o600, &bbolt.Options{ReadOnly: true, Timeout: time.Second})
		return err
	})
	var pathError *fs.PathError
	switch {
	case err == nil:
		return f, nil
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, fmt.Errorf("%s %w", path, errInUse)
	case errors.As(err, &pathError):
		return nil, err
	}
	return nil, fmt.Errorf("%w: %w", errDamaged, err)
}

// recovering turns bbolt's panics, and faults in its memory map, into errors.
func recovering(f func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("%w: %v", errDamaged, r)
		}
	}()
	return f()
}

func (f *boltFile) view(read func(*bbolt.Bucket) error) error {
	return recovering(func() error {
		return f.db.View(func(tx *bbolt.Tx) error {
			if bucket := tx.Bucket([]byte("default")); bucket != nil {
				return read(bucket)
			}
			return nil
		})
	})
}

// get gives nil for a value that cannot be read.
func (f *boltFile) get(key string) (value []byte) {
	_ = f.view(func(b *bbolt.Bucket) error {
		value = bytes.Clone(b.Get([]byte(key)))
		return nil
	})
	return value
}

// walk visits the keys as far as the file is sound.
func (f *boltFile) walk(visit func(key []byte, size int)) error {
	info, err := os.Stat(f.db.Path())
	if err != nil {
		return err
	}
	return f.view(func(b *bbolt.Bucket) error {
		var last []byte
		c := b.Cursor()
		for key, value := c.First(); key != nil; key, value = c.Next() {
			if bytes.Compare(last, key) >= 0 || len(b.Get(key)) != len(value) {
				return fmt.Errorf("%w: keys are out of order", errDamaged)
			}
			last = key
			visit(key, len(value))
		}
		if b.Tx().Size() > info.Size() {
			return fmt.Errorf("%w: the file is cut short", errDamaged)
		}
		return nil
	})
}
