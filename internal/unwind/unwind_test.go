package unwind_test

import (
	"io"
	"testing"

	"github.com/stretchr/testify/assert"

	"halgo/internal/unwind"
)

func TestOnlyRaisedErrorsAreCaught(t *testing.T) {
	assert.NoError(t, unwind.Try(func() { unwind.If(nil) }))
	assert.Same(t, io.EOF, unwind.Try(func() { unwind.If(io.EOF) }))
	assert.PanicsWithValue(t, io.EOF, func() { _ = unwind.Try(func() { panic(io.EOF) }) })
}
