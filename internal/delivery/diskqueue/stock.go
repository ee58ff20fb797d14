package diskqueue

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"sync/atomic"

	"go.opentelemetry.io/collector/client"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/pdata/xpdata/request"
	"go.uber.org/zap"
	"google.golang.org/protobuf/encoding/protowire"
)

// unknownItem stands for whatever was in a file that is too damaged to tell.
const unknownItem = 1 << 62

// stockQueue reads the Collector's own persistent queue where it lies, since a
// copy may not fit on the disk. Its position counts items, not spans.
type stockQueue struct {
	folder   *Folder
	name     string
	file     *boltFile
	position *position
	items    []uint64 // not yet read, in order
	sizes    map[uint64]int
	size     atomic.Int64
	// spansPerItem stands in for the spans of an item that cannot be read.
	spansPerItem int
	counted      bool // whether the metadata could be read
	damage       error
}

func openStock(folder *Folder, name string) (*stockQueue, error) {
	q := &stockQueue{folder: folder, name: name, sizes: map[uint64]int{}, spansPerItem: 1}
	var err error
	if q.position, err = openPosition(folder.path(positionPrefix + name + ".bbolt")); err != nil {
		return nil, err
	}
	q.file, err = openBolt(folder.path(name))
	switch {
	case err == nil:
		q.damage = q.list()
	case errors.Is(err, errDamaged):
		q.damage = err
	default:
		return nil, errors.Join(err, q.position.close(q.position.sent == 0))
	}
	if q.damage != nil && !q.counted {
		q.sizes[unknownItem] = 0
	}
	for _, item := range slices.Sorted(maps.Keys(q.sizes)) {
		if item >= q.position.sent {
			q.items = append(q.items, item)
			q.size.Add(int64(q.sizes[item]))
			q.position.written = item + 1
		}
	}
	return q, nil
}

// list finds the items. The queue's own metadata names those beyond a damaged page.
func (q *stockQueue) list() error {
	damage := q.file.walk(func(key []byte, size int) {
		if item, err := strconv.ParseUint(string(key), 10, 64); err == nil {
			q.sizes[item] = size
		}
	})
	b, _ := q.file.get("qmv0") // The walk has met the same damage.
	spans, items := parseStockMetadata(b)
	q.counted = len(items) > 0
	q.spansPerItem = max(1, (spans+len(items)-1)/max(1, len(items)))
	for _, item := range items {
		if _, found := q.sizes[item]; !found && damage != nil {
			q.sizes[item] = 0
		}
	}
	return damage
}

// parseStockMetadata reads exporterhelper's PersistentMetadata, whose fields are all 64 bits wide.
func parseStockMetadata(b []byte) (spans int, items []uint64) {
	const itemsSize, readIndex, writeIndex, dispatched, mostItems = 1, 3, 4, 5, 1 << 24
	fields := map[protowire.Number]uint64{}
	for len(b) > 0 {
		number, kind, n := protowire.ConsumeField(b)
		if n < 0 {
			break
		}
		_, _, tag := protowire.ConsumeTag(b)
		if kind == protowire.Fixed64Type {
			fields[number] = le.Uint64(b[tag:])
		} else if packed, _ := protowire.ConsumeBytes(b[tag:]); number == dispatched {
			for ; len(packed) >= 8; packed = packed[8:] {
				items = append(items, le.Uint64(packed))
			}
		}
		b = b[n:]
	}
	for item := fields[readIndex]; item < fields[writeIndex] && len(items) < mostItems; item++ {
		items = append(items, item)
	}
	return int(fields[itemsSize]), items
}

func (q *stockQueue) Read(limit int) (Chunk, error) {
	if len(q.items) == 0 {
		return Chunk{}, io.EOF
	}
	var c Chunk
	var damage error
	for size := 0; len(q.items) > 0 && size < limit; q.items = q.items[1:] {
		item := q.items[0]
		c.end, c.Bytes = item+1, c.Bytes+int64(q.sizes[item])
		r, err := q.record(item)
		if err != nil {
			damage, c.Lost = err, c.Lost+q.spansPerItem
		} else if r.Spans > 0 {
			c.Records, size = append(c.Records, r), size+len(r.Data)
		}
	}
	if damage != nil {
		q.damage = damage
		q.folder.logger.Error("A part of the queue is damaged, and is skipped",
			zap.String("file", q.folder.path(q.name)), zap.Int("lost_spans_estimate", c.Lost), zap.Error(damage))
	}
	return c, nil
}

func (q *stockQueue) record(item uint64) (Record, error) {
	if item == unknownItem {
		return Record{}, q.damage
	}
	value, err := q.file.get(strconv.FormatUint(item, 10))
	if value == nil { // Its key was damaged.
		return Record{}, cmp.Or(err, q.damage, errDamaged)
	}
	ctx, td, err := request.UnmarshalTraces(value)
	if err != nil {
		return Record{}, err
	}
	metadata := client.FromContext(ctx).Metadata
	data, err := new(ptrace.ProtoMarshaler).MarshalTraces(td)
	return Record{Metadata: NewMetadata(metadata, slices.Collect(metadata.Keys())), Data: data, Spans: td.SpanCount()}, err
}

func (q *stockQueue) Commit(c Chunk) {
	q.size.Add(-c.Bytes)
	q.position.sent = c.end
	q.position.save()
}

func (q *stockQueue) Size() int64 { return q.size.Load() }

func (q *stockQueue) Close() error {
	drained := q.position.sent >= q.position.written
	err := q.position.close(drained)
	if q.file != nil {
		err = errors.Join(err, q.file.db.Close())
	}
	switch {
	case drained && q.damage != nil:
		q.folder.setFileAside(q.name, q.damage)
	case drained:
		err = errors.Join(err, os.Remove(q.folder.path(q.name)))
	}
	return err
}
