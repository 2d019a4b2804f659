package halgo_test

import (
	"bytes"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"halgo/internal/interp"
	hl "halgo/pkg/halgo"
)

// fixture was written once from sampler. Never write it again: a new version gets a new file.
const fixture = "testdata/version1.json"

func roundTrip(t *testing.T, objects ...any) []any {
	t.Helper()
	data, err := hl.Marshal(objects...)
	require.NoError(t, err)
	restored, err := hl.Unmarshal(data)
	require.NoError(t, err)
	return restored
}

// sampler uses most of the format.
func sampler(t testing.TB) *hl.Pipeline {
	source, gain := hl.NewImageParam(hl.Int32, 1, "source").SetHostAlignment(4),
		hl.NewParam(hl.Int32, "gain").SetRange(0, 9)
	source.Dim(0).SetMin(0).SetEstimate(0, 100)
	r := box(source.Width(), 2)
	r.Where(r.X().Expr().NE(1))
	edge, total, level := hl.MirrorImage(source), defined("total", 0), hl.NewLoopLevel()
	total.Ref(vx).Accumulate("+", edge.At(r.X().Expr().Add(vx)).Shl(r.Y()))
	partial := total.Update(0).Fuse(r.X(), r.Y(), ro).Split(ro, ro, ri, 4).RFactor(hl.Preserved{RVar: ri, Var: vu})
	partial.ComputeRoot().ReorderStorage(vu, vx).Update(0).Atomic(false).Mark(hl.Vectorized, vu).Rename(vx, vy)
	blend := hl.Lerp(hl.Sqrt(total.At(vx)), 1.5, 0.25)
	out := defined("out", total.At(vx).Mul(gain), hl.Cast(hl.Int32, hl.SaturatingCast(hl.UInt8, blend)))
	out.Split(vx, vx, vu, 8, hl.GuardWithIf).Partition(hl.PartitionNever, vu).Specialize(gain.Expr().EQ(1)).
		Mark(hl.Vectorized, vu)
	total.ComputeAt(level).StoreAt(hl.Root).StoreIn(hl.MemoryHeap).AlignStorage(vx, 4).AddTraceTag("tag")
	source.In(edge).ComputeRoot()
	require.NoError(t, level.Set(out.Level(vx)))
	require.NoError(t, out.Pipeline().AddRequirement(gain.Expr().GT(0), "gain is", gain))
	return out.Pipeline()
}

func runSampler(t *testing.T, p *hl.Pipeline) []int32 {
	t.Helper()
	result, err := tryInterpret(t, p, 0, 2, row(0, []int32{1, 10, 100}), interp.Arg{Type: hl.Int32, Scalar: 2})
	require.NoError(t, err)
	return result
}

func lowered(t *testing.T, p *hl.Pipeline) (string, error) {
	callable, err := p.JIT(hl.HostTarget())
	if err != nil {
		return "", err
	}
	return callable.LoweredText(t.Context())
}

var samplerResult = []int32{606, 660, 13, 13}

func TestRoundTripLosesNothing(t *testing.T) {
	original := sampler(t)
	restored := roundTrip(t, original)[0].(*hl.Pipeline)
	assert.Equal(t, samplerResult, runSampler(t, restored))
	want, err := lowered(t, original)
	require.NoError(t, err)
	got, err := lowered(t, restored)
	require.NoError(t, err)
	assert.Equal(t, want, got)

	first, err := hl.Marshal(original)
	require.NoError(t, err)
	second, err := hl.Marshal(restored)
	require.NoError(t, err)
	assert.Equal(t, string(first), string(second))
}

func TestVersionOneStillLoads(t *testing.T) {
	data, err := os.ReadFile(fixture)
	require.NoError(t, err)
	restored, err := hl.Unmarshal(data)
	require.NoError(t, err)
	pipeline := restored[0].(*hl.Pipeline)
	assert.Equal(t, samplerResult, runSampler(t, pipeline))
	graph, err := pipeline.Snapshot()
	require.NoError(t, err)
	out := graph.Outputs[0].Stages[0]
	assert.Equal(t, hl.GuardWithIf, out.Splits[0].Tail)
	assert.Equal(t, hl.PartitionNever, out.Loops[0].Partition)
	assert.Equal(t, hl.Vectorized, out.Specializations[0].Stage.Loops[0].Kind)

	_, err = hl.Unmarshal(regexp.MustCompile(`"version": ?1`).ReplaceAll(data, []byte(`"version":3`)))
	assert.ErrorContains(t, err, "format version 3")
	_, err = hl.Unmarshal(data[:len(data)/2])
	assert.ErrorContains(t, err, "cut short")
}

func TestLiveObjectsKeepTheirIdentity(t *testing.T) {
	gain, r, unfinished := hl.NewParam(hl.Int32, "gain"), box(4), hl.NewTypedFunc("unfinished", []hl.Type{hl.Int32}, 1)
	f := defined("f", gain)
	update := f.Ref(vx).Accumulate("+", r)
	restored := roundTrip(t, f, update, gain, r, r.X(), f.At(vx).Add(gain), unfinished, vx, ro, hl.Expr{}, f.Ref(vy))
	f, unfinished = restored[0].(hl.Func), restored[6].(hl.Func)
	assert.True(t, f.Update(0) == restored[1] && f.Update(0).RDom() == restored[3] &&
		restored[3].(hl.RDom).X() == restored[4])
	assert.True(t, hl.InputsOf(f)[0] == restored[2] && gain != restored[2])
	assert.Equal(t, []any{vx, ro, hl.Expr{}}, restored[7:10])
	assert.Equal(t, "f(y)", restored[10].(hl.Ref).Expr().String())
	unfinished.Ref(vx).Set(restored[5])
	assert.Equal(t, []int32{26}, interpret(t, unfinished, 0, 1, interp.Arg{Type: hl.Int32, Scalar: 10}))
}

func TestReplacingInputs(t *testing.T) {
	data, err := hl.Marshal(sampler(t))
	require.NoError(t, err)
	mine := hl.NewImageParam(hl.Int32, 1, "source")
	restored, err := hl.Unmarshal(data, mine)
	require.NoError(t, err)
	pipeline := restored[0].(*hl.Pipeline)
	assert.True(t, slices.Contains(hl.InputsOf(pipeline), hl.Input(mine)))
	assert.Equal(t, samplerResult, runSampler(t, pipeline))
	_, err = hl.Unmarshal(data, hl.NewImageParam(hl.UInt8, 1, "source"))
	assert.ErrorContains(t, err, "differs in kind, type or rank")
}

// useEverything takes whatever data decodes to as far as lowering. It reports whether it decoded.
func useEverything(t *testing.T, data []byte) bool {
	objects, err := hl.Unmarshal(data)
	if err != nil {
		return false
	}
	roundTrip(t, objects...)
	for _, object := range objects {
		if pipeline, ok := object.(*hl.Pipeline); ok {
			if _, err := lowered(t, pipeline); err != nil {
				require.NotContains(t, err.Error(), "internal error", "%s", data)
			}
		}
	}
	return true
}

func FuzzUnmarshal(f *testing.F) {
	for _, objects := range [][]any{
		{sampler(f)}, {defined("f", vx).Pipeline()}, {box(3), hl.NewLoopLevel(), hl.Apply("random_int"), vx},
	} {
		data, err := hl.Marshal(objects...)
		require.NoError(f, err)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) { useEverything(t, data) })
}

// Changing one number at a time keeps the JSON valid, so it reaches the checks that bytes rarely do.
func TestDamagedNumbersAreRefusedOrHarmless(t *testing.T) {
	data, err := hl.Marshal(sampler(t))
	require.NoError(t, err)
	random, refused := rand.New(rand.NewPCG(5, 6)), 0
	numbers := regexp.MustCompile(`[\[:,](\d+)`).FindAllSubmatchIndex(data, -1)
	for _, number := range numbers {
		old, _ := strconv.Atoi(string(data[number[2]:number[3]]))
		changed := []int{old + 1, old - 1, 0, random.IntN(8), random.IntN(100)}[random.IntN(5)]
		if !useEverything(t, bytes.Join([][]byte{data[:number[2]], data[number[3]:]}, []byte(strconv.Itoa(changed)))) {
			refused++
		}
	}
	assert.Greater(t, refused, len(numbers)/4)
}
