package intake

import (
	"bytes"
	"encoding/json"

	"google.golang.org/protobuf/encoding/protowire"
)

const (
	// maxDepth is how many messages pdata decodes from an attribute or a log's body
	// inwards. It takes more from JSON, and then cannot read them back from a queue.
	maxDepth = 100
	// outsideValue is the depth of all that is not part of an attribute or a body.
	outsideValue = 0
	// heaviestPerByte is the most memory that a byte of protobuf can take.
	heaviestPerByte = 128
)

// shape is an OTLP message: about the bytes that it takes once decoded, and
// which of its fields are messages.
type shape struct {
	size   int
	fields [16]*shape
	// scopes is the field that the deprecated field 1000 repeats.
	scopes *shape
	// packed is the memory per byte of its other fields, if that is over 1.
	packed int
	// levels is the depth that it needs. An attribute is always written with a value, so needs two.
	levels int
}

type fields = [16]*shape

var tracesShape, logsShape, metricsShape = shapes()

func shapes() (traces, logs, metrics *shape) {
	value := &shape{size: 24, levels: 1}
	attribute := &shape{size: 56, levels: 2, fields: fields{2: value}}
	value.fields = fields{5: {size: 32, levels: 1, fields: fields{1: value}}, 6: {size: 32, levels: 1, fields: fields{1: attribute}}}
	request := func(item *shape) *shape {
		resource := &shape{fields: fields{1: attribute, 3: {size: 96}}}
		scopes := &shape{size: 128, fields: fields{1: {fields: fields{3: attribute}}, 2: item}}
		return &shape{fields: fields{1: {size: 160, fields: fields{1: resource, 2: scopes}, scopes: scopes}}}
	}

	event, link := &shape{size: 80, fields: fields{3: attribute}}, &shape{size: 96, fields: fields{4: attribute}}
	span := &shape{size: 232, fields: fields{9: attribute, 11: event, 13: link}}
	record := &shape{size: 160, fields: fields{5: value, 6: attribute}}

	exemplar, buckets := &shape{size: 128, fields: fields{7: attribute}}, &shape{packed: 16}
	points := func(size int, f fields) *shape { return &shape{size: 32, fields: fields{1: {size: size, fields: f}}} }
	numbers := points(112, fields{7: attribute, 5: exemplar})
	metric := &shape{size: 112, fields: fields{
		5: numbers, 7: numbers, 12: attribute,
		9:  points(184, fields{9: attribute, 8: exemplar}),
		10: points(232, fields{1: attribute, 8: buckets, 9: buckets, 11: exemplar}),
		11: points(104, fields{7: attribute, 6: {size: 24}}),
	}}
	return request(span), request(record), request(metric)
}

// weigher estimates the memory that a request takes once decoded, and checks its depth.
type weigher struct {
	limit int
	// depthOnly passes over messages that are too short to be too deep.
	depthOnly bool
}

func (w weigher) proto(data []byte, s *shape, depth int) (int, *refusal) {
	if depth+s.levels > maxDepth {
		return 0, errTooDeep
	}
	if s.levels > 0 {
		depth++
	}
	weight := s.size
	for len(data) > 0 {
		var number protowire.Number
		var content []byte
		if len(data) > 1 && data[0]&0x87 == byte(protowire.BytesType) && data[1] < 0x80 && int(data[1]) <= len(data)-2 {
			// Most fields have a tag and a length of one byte each.
			end := 2 + int(data[1])
			number, content, data = protowire.Number(data[0]>>3), data[2:end], data[end:]
		} else {
			tag, kind, n := protowire.ConsumeTag(data)
			if n < 0 || kind == protowire.StartGroupType {
				return 0, errNotProto
			}
			number, data = tag, data[n:]
			if kind == protowire.BytesType {
				content, n = protowire.ConsumeBytes(data)
			} else {
				n = protowire.ConsumeFieldValue(number, kind, data)
			}
			if n < 0 {
				return 0, errNotProto
			}
			data = data[n:]
			if kind != protowire.BytesType {
				weight += s.packed
				continue
			}
		}
		if w.depthOnly && depth+len(content)/2+2 <= maxDepth { // A level takes two bytes or more.
			continue
		}

		if inner := s.field(number); inner == nil {
			weight += 16 + len(content)*max(1, s.packed)
		} else {
			n, why := w.proto(content, inner, depth)
			if why != nil {
				return 0, why
			}
			weight += n
		}
		if weight > w.limit {
			return 0, tooHeavy(w.limit)
		}
	}
	return weight, nil
}

// field is nil for one that is no message.
func (s *shape) field(number protowire.Number) *shape {
	switch {
	case int(number) < len(s.fields):
		return s.fields[number]
	case number == 1000:
		return s.scopes
	}
	return nil
}

// json needs no parser: each item of a list follows a bracket or a comma. It also
// refuses what pdata would drop in silence: a second document, and all after an empty key.
func (w weigher) json(data []byte) (int, *refusal) {
	weight := len(data)
	var text []byte // the last string, in quotes: before a brace, its key
	var open, depth, valueOpenedAt int
	var inDeepestMap bool
	for i := 0; i < len(data) && weight <= w.limit; i++ {
		switch data[i] {
		case '"':
			end := endOfString(data, i)
			text, i = data[i:end], end-1
		case ':':
			if len(text) <= len(`""`) {
				return 0, errNotJSON
			}
		case '[':
			weight += 512
		case ',':
			weight += 8
			if i+2 >= len(data) || data[i+1] != '"' || data[i+2] < 'a' || data[i+2] > 'z' { // not a key
				weight += 112
			}
		case '{':
			open++
			switch {
			case depth != outsideValue:
				depth++
			case isKey(text, "value"):
				depth, valueOpenedAt = 2, open
			case isKey(text, "body"):
				depth, valueOpenedAt = 1, open
			}
			if depth == maxDepth-1 {
				inDeepestMap = isKey(text, "kvlistValue") || isKey(text, "kvlist_value")
			}
			if depth > maxDepth || depth == maxDepth && inDeepestMap {
				return 0, errTooDeep
			}
		case '}':
			if open == valueOpenedAt {
				depth, valueOpenedAt = outsideValue, 0
			} else if depth != outsideValue {
				depth--
			}
			open--
			if open <= 0 && len(bytes.TrimSpace(data[i+1:])) > 0 {
				return 0, errNotJSON
			}
			text = nil
		}
	}
	if weight > w.limit {
		return 0, tooHeavy(w.limit)
	}
	if open != 0 {
		return 0, errNotJSON
	}
	return weight, nil
}

// endOfString is the index after the string that opens at start.
func endOfString(data []byte, start int) int {
	for i := start + 1; i < len(data); i++ {
		switch data[i] {
		case '"':
			return i + 1
		case '\\':
			i++
		}
	}
	return len(data)
}

func isKey(quoted []byte, key string) bool {
	if len(quoted) == len(key)+2 {
		return string(quoted[1:len(quoted)-1]) == key
	}
	if len(quoted) < len(key)+len(`""u0000`) || bytes.IndexByte(quoted, '\\') < 0 {
		return false
	}
	var unescaped string
	return json.Unmarshal(quoted, &unescaped) == nil && unescaped == key
}
