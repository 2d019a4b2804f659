package footprint

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"halgo/internal/ir"
	"halgo/internal/plan"
)

// randomArray returns a footprint with the number of elements that cover each of its bytes.
func randomArray(t *testing.T, random *rand.Rand) (*Footprint, uintptr, map[int64]int) {
	element := []ir.Type{ir.UInt8, ir.Float32}[random.IntN(2)]
	size, address := int64(element.Bytes()), 1000+random.Int64N(40)
	dims, axes := make([]plan.Dim, random.IntN(4)), []Axis{{size, 1}}
	for i := range dims {
		dims[i] = plan.Dim{Extent: random.Int64N(5), Stride: random.Int64N(21) - 10}
		axes = append(axes, Axis{dims[i].Extent, dims[i].Stride * size})
	}
	covered := map[int64]int{}
	require.NoError(t, EachOffset(axes, address, func(offset int64) error {
		covered[offset]++
		return nil
	}))
	f, err := Of(element, dims)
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
		require.Equal(t, shared, MayOverlap(a, aAddress, b, bAddress))
		require.True(t, !repeated || a.Broadcast || a.Tangled)
	}
}
