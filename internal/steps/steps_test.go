package steps

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"halgo/internal/ir"
)

func TestOverflowAgreesWithBigIntegers(t *testing.T) {
	values := []int64{0, 1, -1, 2, -2, 1 << 31, 1 << 32, -1 << 31, -1 << 32, 3037000500, math.MaxInt64, math.MinInt64}
	for op, exact := range map[ir.Op]func(z, x, y *big.Int) *big.Int{
		ir.OpAdd: (*big.Int).Add, ir.OpSub: (*big.Int).Sub, ir.OpMul: (*big.Int).Mul,
	} {
		for _, a := range values {
			for _, b := range values {
				fits := exact(new(big.Int), big.NewInt(a), big.NewInt(b)).IsInt64()
				assert.Equal(t, !fits, overflows(&ir.Expr{Op: op, Type: ir.Int64}, []ir.Value{ir.Value(a), ir.Value(b)}),
					"%d, %d", a, b)
			}
		}
	}
}

func TestLiveScratchNeverSharesTheArena(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 200 {
		const buffers = 8
		var steps []Step
		for i := range buffers {
			steps = append(steps, Step{Kind: Allocate, Index: i, Bytes: random.Int64N(2000), ArenaOffset: OutsideArena})
		}
		first, last := map[int]int{}, map[int]int{}
		for time := 1; time < 10; time++ {
			launch := Step{Kind: RunOnDevice, Operands: []Operand{{Slot: random.IntN(buffers)}, {Slot: random.IntN(buffers)}}}
			for _, o := range launch.Operands {
				if last[o.Slot] = time; first[o.Slot] == 0 {
					first[o.Slot] = time
				}
			}
			steps = append(steps, launch)
		}
		for i := range buffers {
			steps = append(steps, Step{Kind: Release, Index: i})
		}
		steps = releaseEarly(steps)
		total := layOutArena(steps)
		for _, a := range steps {
			for _, b := range steps {
				if a.Kind == Allocate && b.Kind == Allocate && a.Index != b.Index && first[a.Index] > 0 &&
					first[a.Index] <= first[b.Index] && first[b.Index] <= last[a.Index] {
					require.True(t, a.arenaEnd() <= b.ArenaOffset || b.arenaEnd() <= a.ArenaOffset)
					require.LessOrEqual(t, max(a.arenaEnd(), b.arenaEnd()), total)
				}
			}
		}
	}
}
