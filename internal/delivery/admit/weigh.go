package admit

import (
	"bytes"

	"google.golang.org/protobuf/encoding/protowire"
)

// maxDepth counts messages: an attribute value inside another adds three.
const maxDepth = 200

// shape is an OTLP message: about the bytes that it takes once decoded, and
// which of its fields are messages.
type shape struct {
	size   int
	fields [16]*shape
	// scopes is the field that the deprecated field 1000 repeats.
	scopes *shape
	// packed is the memory per byte of its other fields, if that is over 1.
	packed int
}

type fields = [16]*shape

var traces, logs, metrics = shapes()

func shapes() (traces, logs, metrics *shape) {
	value := &shape{size: 24}
	attribute := &shape{size: 56, fields: fields{2: value}}
	value.fields = fields{5: {size: 32, fields: fields{1: value}}, 6: {size: 32, fields: fields{1: attribute}}}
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

// weighProto estimates the memory that a message takes once decoded.
func weighProto(data []byte, s *shape, depth int) (int, error) {
	if depth > maxDepth {
		return 0, errTooDeep
	}
	weight := s.size
	for len(data) > 0 {
		number, kind, n := protowire.ConsumeTag(data)
		if n < 0 || kind == protowire.StartGroupType {
			return 0, errMalformed
		}
		data = data[n:]
		if kind != protowire.BytesType {
			if n = protowire.ConsumeFieldValue(number, kind, data); n < 0 {
				return 0, errMalformed
			}
			data, weight = data[n:], weight+s.packed
			continue
		}
		content, n := protowire.ConsumeBytes(data)
		if n < 0 {
			return 0, errMalformed
		}
		data = data[n:]

		var inner *shape
		if int(number) < len(s.fields) {
			inner = s.fields[number]
		} else if number == 1000 {
			inner = s.scopes
		}
		if inner == nil {
			weight += 16 + len(content)*max(1, s.packed)
		} else if w, err := weighProto(content, inner, depth+1); err != nil {
			return 0, err
		} else {
			weight += w
		}
		if weight > maxRequest {
			return 0, errTooHeavy
		}
	}
	return weight, nil
}

// weighJSON needs no parser: each item of a list follows a bracket or a comma.
// A bracket weighs more, since nested ones take stack, and a comma before a key less.
func weighJSON(data []byte) (int, error) {
	weight := len(data) + 512*bytes.Count(data, []byte("["))
	for rest := data; weight <= maxRequest; weight += 8 {
		var found bool
		if _, rest, found = bytes.Cut(rest, []byte(",")); !found {
			return weight, nil
		}
		if len(rest) < 2 || rest[0] != '"' || rest[1] < 'a' || rest[1] > 'z' {
			weight += 112
		}
	}
	return 0, errTooHeavy
}
