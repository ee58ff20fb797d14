package jsonpick

import "strings"

// Fields maps dotted paths to their visitors. Arrays take no part in a path:
// "choices.index" is the index of every choice. The empty path is the top.
type Fields[T any] map[string]func(*T, Value)

// Paths is a tree of wanted fields. Any number of scanners may share it.
type Paths[T any] struct {
	key      string
	visitors []func(*T, Value)
	// byLength holds the children by the length of their key, which rules out
	// most keys faster than hashing them would.
	byLength [][]*Paths[T]
}

// Compile merges tables. A path that is in several has all its visitors called.
func Compile[T any](tables ...Fields[T]) *Paths[T] {
	root := new(Paths[T])
	for _, table := range tables {
		for path, visit := range table {
			node := root
			for key := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '.' }) {
				node = node.grow(key)
			}
			node.visitors = append(node.visitors, visit)
		}
	}
	return root
}

func (p *Paths[T]) grow(key string) *Paths[T] {
	if child := p.child([]byte(key)); child != nil {
		return child
	}
	for len(p.byLength) <= len(key) {
		p.byLength = append(p.byLength, nil)
	}
	child := &Paths[T]{key: key}
	p.byLength[len(key)] = append(p.byLength[len(key)], child)
	return child
}

func (p *Paths[T]) child(key []byte) *Paths[T] {
	if len(key) < len(p.byLength) {
		for _, child := range p.byLength[len(key)] {
			if child.key[0] == key[0] && child.key == string(key) {
				return child
			}
		}
	}
	return nil
}
