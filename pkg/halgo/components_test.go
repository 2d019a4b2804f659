package halgo_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	hl "halgo/pkg/halgo"
)

func TestConnectedComponentsNameTheLeastNode(t *testing.T) {
	r := hl.NewRDom("r", hl.Range{Min: 0, Extent: 5}).X()
	least := hl.ConnectedComponents(6, hl.Apply("+", r, 3), r)
	assert.Equal(t, []int32{0, 1, 2, 0, 1, 2, 6}, interpret(t, least, 0, 7))

	assert.ErrorContains(t, hl.ConnectedComponents(6, 0, 1).Err(), "must mention one RDom")
}

func TestASavedForestIsMarkedAndChecked(t *testing.T) {
	r := hl.NewRDom("r", hl.Range{Min: 0, Extent: 5}).X()
	data, err := hl.Marshal(hl.ConnectedComponents(6, hl.Apply("+", r, 3), r))
	require.NoError(t, err)
	assert.Contains(t, string(data), `"version":2`)
	_, err = hl.Unmarshal(data)
	require.NoError(t, err)

	for _, other := range []string{"0", "1", "9"} {
		_, err = hl.Unmarshal(bytes.Replace(data, []byte(`"linking":2`), []byte(`"linking":`+other), 1))
		assert.ErrorContains(t, err, "inconsistent in its connected components")
	}
}
