//go:build e2e

// Package letters makes a model that llama.cpp and Ollama can run, so that tests download none.
package letters

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// The model's shape. It is large enough for a token to take milliseconds.
const (
	width     = 256
	layers    = 8
	firstByte = 3 // after the unknown, start and end tokens
	tokens    = firstByte + 256
)

// gguf builds the parts of a GGUF file, version 3.
type gguf struct {
	metadata, index, weights bytes.Buffer
	keys, tensors            uint64
}

// The format's codes for the types of values.
const (
	typeUint32  uint32 = 4
	typeInt32   uint32 = 5
	typeFloat32 uint32 = 6
	typeString  uint32 = 8
	typeArray   uint32 = 9
)

func put(to *bytes.Buffer, values ...any) {
	for _, v := range values {
		if text, ok := v.(string); ok {
			put(to, uint64(len(text)), []byte(text))
		} else if err := binary.Write(to, binary.LittleEndian, v); err != nil {
			panic(err)
		}
	}
}

func (g *gguf) key(name string, value ...any) {
	g.keys++
	put(&g.metadata, name)
	put(&g.metadata, value...)
}

// tensor adds 32-bit floats. Every size here is a multiple of the alignment.
func (g *gguf) tensor(name string, values []float32, shape ...uint64) {
	g.tensors++
	put(&g.index, name+".weight", uint32(len(shape)), shape, uint32(0), uint64(g.weights.Len()))
	put(&g.weights, values)
}

// WriteModel writes a llama model that says random letters for ever. Its layers
// are all zeros, which takes as long to compute as anything else.
func WriteModel(t *testing.T) string {
	t.Helper()
	var g gguf
	g.key("general.architecture", typeString, "llama")
	for name, n := range map[string]uint32{
		"context_length": 8192, "embedding_length": width, "feed_forward_length": 4 * width, "block_count": layers,
		"attention.head_count": 4, "attention.head_count_kv": 4, "vocab_size": tokens,
	} {
		g.key("llama."+name, typeUint32, n)
	}
	g.key("llama.attention.layer_norm_rms_epsilon", typeFloat32, float32(1e-6))

	const unknown, control, rawByte = 2, 3, 6
	g.key("tokenizer.ggml.model", typeString, "llama")
	g.key("tokenizer.ggml.token_type", typeArray, typeInt32, uint64(tokens), []int32{unknown, control, control}, slices.Repeat([]int32{rawByte}, 256))
	g.key("tokenizer.ggml.tokens", typeArray, typeString, uint64(tokens), "<unk>", "<s>", "</s>")
	for b := range 256 {
		put(&g.metadata, fmt.Sprintf("<0x%02X>", b))
	}

	ones := func(n int) []float32 { return slices.Repeat([]float32{1}, n) }
	g.tensor("token_embd", ones(width*tokens), width, tokens)
	for layer := range layers {
		block := fmt.Sprintf("blk.%d.", layer)
		for _, name := range []string{"attn_norm", "ffn_norm"} {
			g.tensor(block+name, ones(width), width)
		}
		for _, name := range []string{"attn_q", "attn_k", "attn_v", "attn_output"} {
			g.tensor(block+name, make([]float32, width*width), width, width)
		}
		for _, name := range []string{"ffn_gate", "ffn_up"} {
			g.tensor(block+name, make([]float32, 4*width*width), width, 4*width)
		}
		g.tensor(block+"ffn_down", make([]float32, 4*width*width), 4*width, width)
	}
	g.tensor("output_norm", ones(width), width)
	output := make([]float32, width*tokens)
	for letter := 'a'; letter <= 'z'; letter++ {
		output[(firstByte+letter)*width] = 50
	}
	g.tensor("output", output, width, tokens)

	var file bytes.Buffer
	put(&file, []byte("GGUF"), uint32(3), g.tensors, g.keys, g.metadata.Bytes(), g.index.Bytes())
	put(&file, make([]byte, -file.Len()&31), g.weights.Bytes())
	path := filepath.Join(t.TempDir(), "letters.gguf")
	require.NoError(t, os.WriteFile(path, file.Bytes(), 0o600))
	return path
}
