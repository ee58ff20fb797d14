package assemble

import "slices"

// line holds requests in the order that they came, up to a total weight.
type line struct {
	items       []*held
	size, limit int
}

// push passes the oldest to overflow until the rest fit.
func (l *line) push(h *held, overflow func(*held)) {
	l.items = append(l.items, h)
	for l.size += h.weight; l.size > l.limit && len(l.items) > 1; {
		overflow(l.pop())
	}
}

func (l *line) pop() *held {
	h := l.items[0]
	l.items[0], l.items = nil, l.items[1:]
	l.size -= h.weight
	return h
}

// take removes up to n of the oldest.
func (l *line) take(n int) []*held {
	taken := make([]*held, min(n, len(l.items)))
	for i := range taken {
		taken[i] = l.pop()
	}
	return taken
}

// putBack undoes take.
func (l *line) putBack(taken []*held) {
	for _, h := range taken {
		l.size += h.weight
	}
	l.items = append(taken, l.items...)
}

func (l *line) removeIf(gone func(*held) bool) {
	l.items = slices.DeleteFunc(l.items, func(h *held) bool {
		if !gone(h) {
			return false
		}
		l.size -= h.weight
		return true
	})
}
