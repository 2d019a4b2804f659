package halgo_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	hl "halgo/pkg/halgo"
)

func TestSeedsOfSeveralOutputsAdd(t *testing.T) {
	ramp := defined("ramp", hl.Cast(hl.Float32, vx))
	squares := defined("squares", ramp.At(vx).Mul(ramp.At(vx)))
	shifted := defined("shifted", ramp.At(vx.Expr().Add(1)))
	derivative, err := hl.PropagateAdjoints(
		hl.Seed{Output: squares, Region: []hl.Range{{Min: 0, Extent: 3}}},
		hl.Seed{Output: shifted, Adjoint: defined("given", 100.0), Region: []hl.Range{{Min: 1, Extent: 2}}},
	)
	require.NoError(t, err)
	rounded := defined("rounded", hl.Cast(hl.Int32, derivative.Of(ramp).At(vx)))
	assert.Equal(t, []int32{0, 0, 2, 104, 100, 0}, interpret(t, rounded, -1, 6))
}

func TestAMissingGradientKeepsItsError(t *testing.T) {
	level := hl.NewParam(hl.Float32, "level")
	loss := hl.Lambda(hl.Apply("floor", level))
	derivative, err := hl.PropagateAdjoints(hl.Seed{Output: loss})
	require.NoError(t, err)
	assert.ErrorIs(t, derivative.Of(level).Err(), hl.ErrFlat)
	assert.ErrorContains(t, derivative.OfUpdate(loss, 0).Err(), "no such update")

	_, err = hl.PropagateAdjoints(hl.Seed{})
	assert.Error(t, err)
}
