package cpu

import (
	"halgo/internal/autosched/rewrite"
	"halgo/internal/def"
)

// windows has vectors along a window read overlapping blocks, and vectors across one read aligned blocks. Those are
// stored, since two levels in one loop would read more rows at once than a set of L1 holds.
var windows = rewrite.Windows{Blocks: windowBlocks, PassWork: 8, StoresBlocks: true}

func windowBlocks(length float64, isAlongRows bool) def.WindowBlocks {
	const (
		blockSize      = 4
		mostAlongRows  = 12
		mostOverlapped = 1 << 14 // terms: the levels of a longer window no longer fit in a tile
		mostRows       = 8
		mostInPairs    = 14 // rows, for blocks of two
		mostBlockCount = 20 // in a window across rows, which is computed for only one row in each block
	)
	switch {
	case isAlongRows && length <= mostOverlapped:
		return def.WindowBlocks{Sizes: rewrite.Levels(nil, blockSize, length, mostAlongRows), Overlap: true}
	case length <= mostRows:
		return def.WindowBlocks{}
	case length <= mostInPairs:
		return def.WindowBlocks{Sizes: []int{2}}
	}
	return def.WindowBlocks{Sizes: rewrite.Levels([]int{blockSize}, blockSize, length, mostBlockCount)}
}
