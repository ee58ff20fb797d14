package spantest

import (
	"bytes"
	"encoding/gob"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// NotesSurviveARestart checks that a value of each note's type, with every
// field set, comes back whole from encoding/gob.
func NotesSurviveARestart(t *testing.T, notes ...any) {
	t.Helper()
	for _, note := range notes {
		want, got := reflect.New(reflect.TypeOf(note)), reflect.New(reflect.TypeOf(note))
		fill(t, want.Elem())
		var saved bytes.Buffer
		require.NoError(t, gob.NewEncoder(&saved).EncodeValue(want))
		require.NoError(t, gob.NewDecoder(&saved).DecodeValue(got))
		assert.Equal(t, want.Interface(), got.Interface())
	}
}

func fill(t *testing.T, v reflect.Value) {
	t.Helper()
	switch kind := v.Kind(); {
	case kind == reflect.Struct:
		for i := range v.NumField() {
			require.True(t, v.Field(i).CanSet(), "gob leaves out %s.%s", v.Type(), v.Type().Field(i).Name)
			fill(t, v.Field(i))
		}
	case kind == reflect.Slice || kind == reflect.Array:
		if kind == reflect.Slice {
			v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		}
		for i := range v.Len() {
			fill(t, v.Index(i))
		}
	case kind == reflect.Bool:
		v.SetBool(true)
	case kind == reflect.String:
		v.SetString("text")
	case v.CanInt() || v.CanUint() || v.CanFloat():
		v.Set(reflect.ValueOf(7).Convert(v.Type()))
	default:
		require.Failf(t, "a note must be a plain value", "it holds a %s", v.Type())
	}
}
