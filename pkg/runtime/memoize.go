package runtime

import (
	"container/list"
	"encoding/binary"
	"slices"
	"sync"

	"halgo/internal/ir"
	"halgo/internal/native"
	"halgo/internal/steps"
)

// keptOverhead is what a kept result counts for beyond its key and data.
const keptOverhead = 256

var keptResults = resultCache{byKey: map[string]*list.Element{}}

// keptResult holds the tuple elements of a memoized Func. It never changes.
type keptResult struct {
	key      string
	elements [][]byte
	bytes    int64
}

// resultCache keeps the most recently used results of all pipelines.
type resultCache struct {
	mutex  sync.Mutex
	byKey  map[string]*list.Element
	recent list.List
	bytes  int64
}

func (r *resultCache) find(key string) *keptResult {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	element := r.byKey[key]
	if element == nil {
		return nil
	}
	r.recent.MoveToFront(element)
	return element.Value.(*keptResult)
}

func (r *resultCache) add(result *keptResult) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.byKey[result.key] == nil {
		r.byKey[result.key] = r.recent.PushFront(result)
		r.bytes += result.bytes
	}
}

func (r *resultCache) shrink(limit int64) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for r.bytes > max(limit, 0) {
		oldest := r.recent.Remove(r.recent.Back()).(*keptResult)
		delete(r.byKey, oldest.key)
		r.bytes -= oldest.bytes
	}
}

// memoState is what one call knows of memoized Funcs.
type memoState struct {
	found    map[int]*keptResult // nil for a miss; looked up once, so that all of a memo's steps agree
	skipping int                 // how many memoized statements deep the call is, from one that it skips
}

func memoKey(s *steps.Step) string {
	key := binary.LittleEndian.AppendUint64(nil, uint64(s.Index))
	for _, word := range s.Words {
		key = binary.LittleEndian.AppendUint64(key, word)
	}
	return string(key)
}

func (m *memoState) begin(s *steps.Step) {
	if m.found == nil {
		m.found = map[int]*keptResult{}
	}
	if _, known := m.found[s.Index]; !known {
		m.found[s.Index] = keptResults.find(memoKey(s))
	}
	if m.skipping > 0 || m.found[s.Index] != nil {
		m.skipping++
	}
}

// endMemoized fills a Func's buffers from the kept result, or keeps what was just computed.
func (c *Call) endMemoized(s *steps.Step) error {
	if c.memos.skipping = max(c.memos.skipping-1, 0); c.memos.skipping > 0 || len(s.Operands) == 0 {
		return nil
	}
	key := memoKey(s)
	fresh := &keptResult{key: key, bytes: keptOverhead + int64(len(key))}
	for _, o := range s.Operands {
		memory := &c.slots[o.Slot]
		if !memory.current[onHost] {
			if err := c.fetch(memory, onHost); err != nil {
				return err
			}
		}
		fresh.elements = append(fresh.elements, native.Bytes(memory.address[onHost], memory.bytes))
		fresh.bytes += memory.bytes
	}
	if kept := c.memos.found[s.Index]; kept != nil {
		for i, element := range fresh.elements {
			copy(element, kept.elements[i])
		}
	} else if limit := settings.Load().MemoizeBytes; fresh.bytes <= limit {
		fresh.elements = ir.Map(fresh.elements, slices.Clone)
		keptResults.add(fresh)
		keptResults.shrink(limit)
	}
	return nil
}
