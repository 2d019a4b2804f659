package ir

import (
	"math/bits"
	"unsafe"
)

// table is a map from nodes, by identity. Every walk fills one and drops it, and Go's own map
// spends most of so short a life growing. The zero value is empty.
type table[V any] struct {
	entries []entry[V] // linear probing: a power of two long, and at most half full
	count   int
}

type entry[V any] struct {
	value V
	node  *Expr
}

func (t *table[V]) get(e *Expr) (value V, ok bool) {
	if t.count == 0 {
		return value, false
	}
	found := t.entryOf(e)
	return found.value, found.node != nil
}

func (t *table[V]) set(e *Expr, value V) {
	if t.count++; 2*t.count > len(t.entries) {
		old := t.entries
		t.entries = make([]entry[V], max(2*len(old), 32))
		for _, known := range old {
			if known.node != nil {
				*t.entryOf(known.node) = known
			}
		}
	}
	*t.entryOf(e) = entry[V]{value, e}
}

// entryOf is where e is, or belongs. It hashes the address, since equal nodes outside a pool share a Hash.
func (t *table[V]) entryOf(e *Expr) *entry[V] {
	mask := uint64(len(t.entries) - 1)
	for i := uint64(uintptr(unsafe.Pointer(e))) * 0x9e3779b97f4a7c15 >> bits.LeadingZeros64(mask); ; i++ {
		if found := &t.entries[i&mask]; found.node == e || found.node == nil {
			return found
		}
	}
}
