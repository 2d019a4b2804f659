package runtime

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"halgo/internal/ir"
)

// randomArray returns a footprint with the number of elements that cover each of its bytes.
func randomArray(t *testing.T, random *rand.Rand) (*footprint, uintptr, map[int64]int) {
	element := []Type{ir.UInt8, ir.Float32}[random.IntN(2)]
	size, address := int64(element.Bytes()), 1000+random.Int64N(40)
	dims, axes := make([]Dim, random.IntN(4)), []axis{{size, 1}}
	for i := range dims {
		dims[i] = Dim{Extent: random.Int64N(5), Stride: random.Int64N(21) - 10}
		axes = append(axes, axis{dims[i].Extent, dims[i].Stride * size})
	}
	covered := map[int64]int{}
	require.NoError(t, eachOffset(axes, address, func(offset int64) error {
		covered[offset]++
		return nil
	}))
	f, err := newFootprint(element, dims)
	require.NoError(t, err)
	return &f, uintptr(address), covered
}

func TestOverlapAgreesWithCountingBytes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		a, aAddress, aBytes := randomArray(t, random)
		b, bAddress, bBytes := randomArray(t, random)
		shared, repeated := false, false
		for address, count := range aBytes {
			shared, repeated = shared || bBytes[address] > 0, repeated || count > 1
		}
		require.Equal(t, shared, mayOverlap(a, aAddress, b, bAddress))
		require.True(t, !repeated || a.broadcast || a.tangled)
	}
}

func TestOverflowAgreesWithBigIntegers(t *testing.T) {
	values := []int64{0, 1, -1, 2, -2, 1 << 31, 1 << 32, -1 << 31, -1 << 32, 3037000500, math.MaxInt64, math.MinInt64}
	for op, exact := range map[ir.Op]func(z, x, y *big.Int) *big.Int{ir.OpAdd: (*big.Int).Add, ir.OpSub: (*big.Int).Sub, ir.OpMul: (*big.Int).Mul} {
		for _, a := range values {
			for _, b := range values {
				fits := exact(new(big.Int), big.NewInt(a), big.NewInt(b)).IsInt64()
				assert.Equal(t, !fits, overflows(&ir.Expr{Op: op, Type: ir.Int64}, []ir.Value{ir.Value(a), ir.Value(b)}), "%d, %d", a, b)
			}
		}
	}
}

func TestLiveScratchNeverSharesTheArena(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 200 {
		const buffers = 8
		var steps []step
		for i := range buffers {
			steps = append(steps, step{kind: allocate, index: i, bytes: random.Int64N(2000), arenaOffset: outsideArena})
		}
		first, last := map[int]int{}, map[int]int{}
		for time := 1; time < 10; time++ {
			launch := step{kind: runOnDevice, operands: []operand{{slot: random.IntN(buffers)}, {slot: random.IntN(buffers)}}}
			for _, o := range launch.operands {
				if last[o.slot] = time; first[o.slot] == 0 {
					first[o.slot] = time
				}
			}
			steps = append(steps, launch)
		}
		for i := range buffers {
			steps = append(steps, step{kind: release, index: i})
		}
		steps = releaseEarly(steps)
		total := layOutArena(steps)
		for _, a := range steps {
			for _, b := range steps {
				if a.kind == allocate && b.kind == allocate && a.index != b.index && first[a.index] > 0 &&
					first[a.index] <= first[b.index] && first[b.index] <= last[a.index] {
					require.True(t, a.arenaEnd() <= b.arenaOffset || b.arenaEnd() <= a.arenaOffset)
					require.LessOrEqual(t, max(a.arenaEnd(), b.arenaEnd()), total)
				}
			}
		}
	}
}

func TestScalarsConvertOnlyIfTheyFit(t *testing.T) {
	arg, err := Scalar(ir.Int8, -3)
	require.NoError(t, err)
	assert.EqualValues(t, 0xfd, arg.Data)
	for target, value := range map[Type]any{ir.UInt8: 256, ir.UInt64: -1, ir.Int64: uint64(1 << 63), ir.Int32: 1.5, ir.Bool: 1, ir.Float32: "1"} {
		_, err := Scalar(target, value)
		assert.Error(t, err, target)
	}
}

func TestBufferViewsAndLimits(t *testing.T) {
	buffer, err := FromSlice([]int16{0, 1, 2, 3, 4, 5}, 3, 2)
	require.NoError(t, err)
	moved, err := buffer.Translated(0, -5)
	require.NoError(t, err)
	cropped, err := moved.Cropped(0, -4, 2)
	require.NoError(t, err)
	values, err := ToSlice[int16](cropped)
	require.NoError(t, err)
	assert.Equal(t, []int16{1, 2, 4, 5}, values)

	_, err = moved.Cropped(0, -4, 3)
	assert.ErrorContains(t, err, "cannot crop")
	_, err = ToSlice[int32](buffer)
	assert.ErrorContains(t, err, "int16 as int32")
	_, err = FromSlice([]int16{0}, 2)
	assert.ErrorContains(t, err, "do not fill")
	_, err = NewBuffer(ir.Float64, 1<<20, 1<<20)
	assert.ErrorIs(t, err, ErrOutOfMemory)
	_, err = NewBuffer(ir.Float64, 1<<30, 1<<30, 1<<30)
	assert.ErrorContains(t, err, "more memory than exists")
}
