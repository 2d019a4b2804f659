package cpu

import (
	"cmp"
	"slices"

	"halgo/internal/ir"
)

// Chooses a contraction's kernel, its tiles and where its operands are staged.

// place is where an operand is stored.
type place int

const (
	unstaged place = iota
	inTile
	atRoot
)

// staging is how a read gets its operand.
type staging struct {
	place
	innermost     int
	takesProducer bool // into the tile
}

// blocking is a whole schedule for a contraction.
type blocking struct {
	*kernel
	tile     []float64 // points along each axis
	stagings map[*read]staging
	cycles   float64 // of all the tiles
	cost     float64 // counting idle cores as busy
}

// finalists is how many kernels get tiles.
const finalists = 16

// blockings grows tiles for the kernels that do best in a typical one, and lists them, the cheapest first.
func (k *contraction) blockings() []blocking {
	byCycles := func(a, b blocking) int { return cmp.Compare(a.cycles, b.cycles) }
	byCost := func(a, b blocking) int { return cmp.Compare(a.cost, b.cost) }
	all := ir.Map(k.kernels(), func(kn *kernel) blocking {
		price := func(tile []float64) blocking { return k.price(kn, tile) }
		return slices.MinFunc(ir.Map(k.typicalTiles(kn), price), byCycles)
	})
	slices.SortStableFunc(all, byCycles)
	all = ir.Map(all[:min(finalists, len(all))], func(typical blocking) blocking {
		smallest := k.price(typical.kernel, k.smallestTile(typical.kernel))
		return slices.MinFunc([]blocking{k.grown(smallest), k.grown(typical)}, byCost)
	})
	slices.SortStableFunc(all, byCost)
	return all
}

// smallestTile is one step of the head.
func (k *contraction) smallestTile(kn *kernel) []float64 {
	rank := len(k.head.Region)
	return slices.Concat(kn.size[:rank], k.extents[rank:])
}

// typicalTiles are large enough to hide a halo, in more and more dimensions. The last is one step wide.
func (k *contraction) typicalTiles(kn *kernel) (tiles [][]float64) {
	const side = 64
	tile := k.smallestTile(kn)
	for _, d := range k.loopOrder() {
		for tile = slices.Clone(tile); tile[d] < min(side, k.extents[d]); {
			tile[d] *= 2
		}
		tiles = append(tiles, tile)
	}
	if kn.along != swept {
		tiles = append(tiles, slices.Clone(tile))
		tiles[len(tiles)-1][kn.along] = kn.size[kn.along]
	}
	return tiles
}

// grown doubles a tile along the axis that gains most, until it is the whole head, and gives the best on the way.
func (k *contraction) grown(current blocking) blocking {
	const leastGain = 1.002 // that is worth fewer tasks
	best, kn := current, current.kernel
	for {
		var next *blocking
		for d := range k.head.Region {
			if tile := slices.Clone(current.tile); tile[d] < k.extents[d] {
				tile[d] *= 2
				if b := k.price(kn, tile); next == nil || b.cost < next.cost {
					next = &b
				}
			}
		}
		if next == nil {
			return best
		} else if current = *next; current.cost*leastGain < best.cost {
			best = current
		}
	}
}
