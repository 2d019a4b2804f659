package runtime

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"halgo/internal/ir"
)

func TestScalarsConvertOnlyIfTheyFit(t *testing.T) {
	arg, err := Scalar(ir.Int8, -3)
	require.NoError(t, err)
	assert.EqualValues(t, 0xfd, arg.Data)
	for target, value := range map[Type]any{
		ir.UInt8: 256, ir.UInt64: -1, ir.Int64: uint64(1 << 63), ir.Int32: 1.5, ir.Bool: 1, ir.Float32: "1",
	} {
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
