package vllm

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestClientIDs(t *testing.T) {
	for id, want := range map[string][2]string{
		"cmpl-long-c-12-0":   {"cmpl-long-c-12", "long-c-12"},
		"cmpl-4711-10":       {"cmpl-4711", "4711"},
		"chatcmpl-long-c-12": {"chatcmpl-long-c-12", "long-c-12"},
		"1_chatcmpl-a":       {"chatcmpl-a", "a"},
		"resp_9f12_0":        {"resp_9f12", "9f12"},
		"resp_1234":          {"resp_1234", "1234"},
		"embd-a-1":           {"embd-a", "a"},
		"7":                  {},
	} {
		reply, header := clientIDs(id)
		assert.Equal(t, want, [2]string{reply, header}, id)
	}
}
