package gpu

import (
	"halgo/internal/autosched/rewrite"
	"halgo/internal/def"
)

// windows has blocks that a thread's step takes whole, so that its points share their reads.
var windows = rewrite.Windows{Blocks: windowBlocks, PassWork: 40}

func windowBlocks(length float64, _ bool) def.WindowBlocks {
	const (
		blockSize      = 4
		mostTerms      = 24 // which a thread adds in less time than main memory takes
		mostBlockCount = 28
	)
	if length <= mostTerms {
		return def.WindowBlocks{}
	}
	return def.WindowBlocks{Sizes: rewrite.Levels([]int{blockSize}, blockSize, length, mostBlockCount)}
}
