package lower_test

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"halgo/pkg/halgo"
)

// These tests read the lowered statement, to show that a schedule changes the loops as it should.
// The Python suite checks the results of running them.

func TestMain(m *testing.M) {
	os.Setenv("HALGO_VERIFY", "1")
	os.Exit(m.Run())
}

var x, y, xo, yo, xi, yi = halgo.NewVar("x"), halgo.NewVar("y"), halgo.NewVar("xo"), halgo.NewVar("yo"),
	halgo.NewVar("xi"), halgo.NewVar("yi")

func blur() (rows, out halgo.Func) {
	edge := halgo.RepeatEdge(halgo.NewImageParam(halgo.Float32, 2, "src"))
	rows, out = halgo.NewFunc("rows"), halgo.NewFunc("out")
	rows.Ref(x, y).Set(edge.At(x.Expr().Sub(1), y).Add(edge.At(x.Expr().Add(1), y)))
	out.Ref(x, y).Set(rows.At(x, y.Expr().Sub(1)).Add(rows.At(x, y.Expr().Add(1))))
	return rows, out
}

func lower(f halgo.Func) (string, error) {
	callable, err := f.Pipeline().JIT(halgo.Target{})
	if err != nil {
		return "", err
	}
	return callable.LoweredText(context.Background())
}

func lowered(t *testing.T, f halgo.Func) string {
	t.Helper()
	text, err := lower(f)
	require.NoError(t, err)
	return text
}

func linesWith(text, pattern string) []string {
	return regexp.MustCompile(`(?m)^.*`+pattern+`.*$`).FindAllString(text, -1)
}

func TestTilesHaveConstantStorage(t *testing.T) {
	rows, out := blur()
	out.Split(x, xo, xi, 32).Split(y, yo, yi, 8).Reorder(xi, yi, xo, yo)
	rows.ComputeAt(out.Level(xo))
	assert.Contains(t, lowered(t, out), "allocate rows[float32 * (int64)320] in Stack")
}

func TestSlidingFoldsStorage(t *testing.T) {
	rows, out := blur()
	out.Split(x, xo, xi, 64).Reorder(xi, y, xo)
	rows.ComputeAt(out.Level(y)).StoreAt(out.Level(xo))
	assert.Contains(t, lowered(t, out), "allocate rows[float32 * (int64)192] in Stack")
}

func TestInteriorsHaveNoClamps(t *testing.T) {
	edge, out := halgo.RepeatEdge(halgo.NewImageParam(halgo.Float32, 1, "src")), halgo.NewFunc("out")
	out.Ref(x).Set(edge.At(x.Expr().Sub(2)).Add(edge.At(x.Expr().Add(2)))).Vectorize(x, 8)
	stores := linesWith(lowered(t, out), `out\[.*\] = `)
	require.Len(t, stores, 2)
	assert.Contains(t, stores[0], "max(")
	assert.NotRegexp(t, `min\(|max\(`, stores[1])
}

func TestOnlyALargeKernelKeepsItsGuardedEdgesRolled(t *testing.T) {
	const rows = 32
	for taps, stores := range map[int]int{6: 2 * rows, 100: rows + 1} {
		src, out, total := halgo.NewImageParam(halgo.Float32, 2, "src"), halgo.NewFunc("out"), halgo.ExprOf(float32(0))
		for i := range taps {
			total = total.Add(src.At(x.Expr().Add(i), y))
		}
		out.Ref(x, y).Set(total).Split(x, xo, xi, 32).Split(y, yo, yi, rows, halgo.GuardWithIf).Reorder(yi, xi, xo, yo).
			Mark(halgo.Unrolled, yi).Mark(halgo.GPUThread, xi).Mark(halgo.GPUBlock, xo, yo)
		callable, err := out.Pipeline().JIT(halgo.Target{})
		require.NoError(t, err)
		source, err := callable.Source(context.Background())
		require.NoError(t, err)
		assert.Len(t, linesWith(lowered(t, out), `out\[.*\] = `), stores)
		assert.Equal(t, stores < 2*rows, strings.Contains(source, "unroll 1"))
	}
}

func TestThreadsShareMemoryAcrossOneBarrier(t *testing.T) {
	rows, out := blur()
	out.Split(x, xo, xi, 32).Split(y, yo, yi, 8).Reorder(xi, yi, xo, yo).Mark(halgo.GPUThread, xi, yi).
		Mark(halgo.GPUBlock, xo, yo)
	rows.ComputeAt(out.Level(xo)).Mark(halgo.GPUThread, x, y)
	text := lowered(t, out)
	assert.Contains(t, text, "gpu_threads(32, 10, 1) shared_bytes((int64)1280)")
	assert.Len(t, linesWith(text, "gpu_thread_barrier"), 1)
}

func TestIllegalSchedulesNameTheFunc(t *testing.T) {
	for want, schedule := range map[string]func(rows, out halgo.Func){
		"race condition": func(rows, out halgo.Func) {
			rows.ComputeAt(out.Level(y)).StoreAt(halgo.Root)
			out.Mark(halgo.Parallel, y)
		},
		"invalid location": func(rows, out halgo.Func) { rows.ComputeAt(out.Level(xo)) },
		"constant extent":  func(rows, _ halgo.Func) { rows.ComputeRoot().Mark(halgo.Unrolled, x) },
		"scheduled inline": func(rows, _ halgo.Func) { rows.Vectorize(x, 4) },
	} {
		rows, out := blur()
		schedule(rows, out)
		_, err := lower(out)
		assert.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, `"rows"`)
	}
}

func chain(stages int) halgo.Func {
	f := halgo.RepeatEdge(halgo.NewImageParam(halgo.Float32, 2, "src"))
	for i := range stages {
		next := halgo.NewFunc(fmt.Sprint("stage", i))
		next.Ref(x, y).Set(f.At(x.Expr().Sub(1), y).Add(f.At(x, y.Expr().Add(1))).Add(f.At(x.Expr().Add(1), y.Expr().Sub(1))))
		f = next.ComputeRoot()
		f.Vectorize(x, 8).Parallel(y, 8)
	}
	return f
}

func TestLongChainsStaySmall(t *testing.T) {
	short, long := lowered(t, chain(10)), lowered(t, chain(100))
	assert.Less(t, len(strings.Join(strings.Fields(long), "")), 12*len(strings.Join(strings.Fields(short), "")))
}
