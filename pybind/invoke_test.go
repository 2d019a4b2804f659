package pybind

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"halgo/pkg/halgo"
)

func hexToken(letter, text string) string { return fmt.Sprintf("%s%x", letter, text) }

func mustInvoke(t *testing.T, name string, arguments ...string) string {
	t.Helper()
	result, err := Invoke(name, strings.Join(arguments, " "), true)
	require.NoError(t, err)
	return strings.TrimSpace(result)
}

func idOf(t *testing.T, token string) int64 {
	t.Helper()
	id, err := strconv.ParseInt(token[1:], 10, 64)
	require.NoError(t, err)
	return id
}

func TestInvokeDefinesAndSchedulesAFunc(t *testing.T) {
	x, y := hexToken("v", "x"), hexToken("v", "y")
	f := mustInvoke(t, "NewFunc", hexToken("s", "f"))
	sum, err := Apply("+", x+" f0.5")
	require.NoError(t, err)
	mustInvoke(t, "Define", f, hexToken("s", "here:1"), "[", x, "]", fmt.Sprint("E", sum))
	mustInvoke(t, "Tile", f, "[", x, x, y, "i4 kTailStrategy.RoundUp ]")

	assert.Equal(t, "[ t2:32 ]", mustInvoke(t, "Types", f))
	assert.Equal(t, hexToken("s", "Vars: y x __outermost\n"), mustInvoke(t, "ArgumentList", f))
}

func TestInvokeReportsAnErrorOnce(t *testing.T) {
	f := mustInvoke(t, "NewFunc", "s")
	_, err := Invoke("Update", f+" i0", true)
	require.Error(t, err)
	assert.Equal(t, "b0", mustInvoke(t, "Defined", f))
}

func TestInvokeSurvivesAnyArguments(t *testing.T) {
	f := mustInvoke(t, "NewFunc", "s")
	for _, arguments := range []string{"", "n", "[", "]", "E-1", "sZZ", "i1e9", "t", "kNothing", "i3"} {
		_, err := Invoke("Name", arguments, true)
		assert.Error(t, err, arguments)
	}
	for _, arguments := range []string{"", "i1 i2 i3", "[ i1 ] n n"} {
		assert.True(t, strings.HasPrefix(mustInvoke(t, "Fuse", f, arguments), "!"), arguments)
	}
}

func TestPanicBecomesAnError(t *testing.T) {
	functions["Panic"] = func() { panic("boom") }
	defer delete(functions, "Panic")
	_, err := Invoke("Panic", "", true)
	assert.ErrorContains(t, err, "boom")
}

func TestSharedHandleLastsUntilEveryRelease(t *testing.T) {
	f := halgo.NewFunc("f")
	id := sharedHandle(f)
	require.Equal(t, id, sharedHandle(f))

	release(id)
	_, err := lookup[halgo.Func](id)
	require.NoError(t, err)
	_, err = lookup[halgo.Expr](id)
	require.ErrorContains(t, err, "halgo.Expr is needed")

	require.NoError(t, ReleaseAll(fmt.Sprint(id, id)))
	_, err = lookup[halgo.Func](id)
	require.ErrorContains(t, err, "does not exist")
	assert.NotEqual(t, id, sharedHandle(f))
}

func TestRestoredObjectsKeepTheirIDsAndSharing(t *testing.T) {
	f := mustInvoke(t, "NewFunc", hexToken("s", "f"))
	pipeline := mustInvoke(t, "NewPipeline", f)
	before, err := lookup[halgo.Func](idOf(t, f))
	require.NoError(t, err)
	saved, err := SaveObjects()
	require.NoError(t, err)

	require.NoError(t, RestoreObjects(saved, 1))
	after, err := lookup[halgo.Func](idOf(t, f))
	require.NoError(t, err)
	assert.False(t, before == after)
	assert.Equal(t, "[ "+f+" ]", mustInvoke(t, "Outputs", pipeline))
	assert.Greater(t, newHandle(nil), int64(idsPerGeneration))
}
