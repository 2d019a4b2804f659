package halgo_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	hl "halgo/pkg/halgo"
)

func TestExternArgumentsReachTheGraph(t *testing.T) {
	gain, producer := hl.NewParam(hl.Int32, "gain"), defined("producer", vx)
	f := hl.NewFunc("f").DefineExtern("scale", []any{producer, gain}, []hl.Type{hl.Int32}, vx)
	require.NoError(t, f.Err())
	producer.In(f)
	graph := snapshotOf(t, roundTrip(t, f)[0].(hl.Func))
	assert.Equal(t, []string{"producer = x", "producer_in_f = producer(x)", "f = scale(producer_in_f(0), gain)"},
		definitionsIn(graph))
	assert.Equal(t, "scale", graph.Outputs[0].Extern)
	assert.Len(t, graph.Inputs, 1)
	assert.ErrorContains(t, hl.NewFunc("g").DefineExtern("scale", []any{vx}, []hl.Type{hl.Int32}).Err(), "free variable")
}
