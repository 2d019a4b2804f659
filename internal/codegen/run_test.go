package codegen

import (
	"bytes"
	"encoding/binary"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"halgo/internal/ir"
	"halgo/internal/plan"
)

var (
	seed       = flag.Uint64("seed", 1, "seed of the random cases")
	compilers  = flag.String("compilers", "gcc,clang", "C compilers to test with")
	exhaustive = flag.Bool("exhaustive", false, "run every case on every machine, not a share of them")
)

// machine is a compiler and a target. CUDA source runs on the host, as the stand-in driver runs it.
type machine struct {
	compiler string
	options  Options
	cuda     bool
}

func machines() []machine {
	all := []machine{{compiler: "g++", cuda: true, options: Options{Architecture: 90}}}
	host := hostInstructionSet()
	for _, compiler := range strings.Split(*compilers, ",") {
		for _, features := range [][]string{{}, {"sse41"}, {"avx2"}, {"avx512_skylake"}, {"avx512_sapphirerapids"}} {
			set := instructionSetOf(features)
			if set.level <= host.level && (host.vbmi || !set.vbmi) && (len(features) == 0 || runtime.GOARCH == "amd64") {
				all = append(all, machine{compiler: compiler, options: Options{Features: features}})
			}
		}
	}
	return all
}

// onEveryMachine compares the cases that build adds with the oracle. The machines deal out the cases so that
// each runs on one in every spread of them.
func onEveryMachine(t *testing.T, spread int, build func(*suite)) {
	for i, m := range machines() {
		t.Run(fmt.Sprint(filepath.Base(m.compiler), m.options.Features), func(t *testing.T) {
			t.Parallel()
			s := newSuite(m, uint64(i))
			if build(s); !*exhaustive {
				turn := i
				s.cases = slices.DeleteFunc(s.cases, func(*testCase) bool { turn++; return turn%spread != 0 })
			}
			s.check(t)
		})
	}
}

func newSuite(m machine, stream uint64) *suite {
	return &suite{machine: m, pool: ir.NewPool(), random: rand.New(rand.NewPCG(*seed, stream))}
}

func (s *suite) sources(t *testing.T) []plan.Source {
	print := CPU
	if s.cuda {
		print = CUDA
	}
	sources, err := print(ir.Map(s.cases, func(c *testCase) *ir.Kernel { return c.kernel }), s.options)
	require.NoError(t, err)
	return sources
}

func execute(t *testing.T, name string, args ...string) {
	if _, err := exec.LookPath(name); err != nil {
		t.Skip(name, " is not installed")
	}
	output, err := exec.Command(name, args...).CombinedOutput()
	require.NoError(t, err, "%.3000s", output)
}

// hostEntries gives CUDA kernels the CPU kernels' entry points, which run one thread.
func hostEntries(source plan.Source) string {
	var renames, entries strings.Builder
	for _, k := range source.Kernels {
		types := ir.Map(k.Buffers, func(a ir.Access) string { return storedType(a.Buffer.Type) + " *" })
		types = append(types, ir.Map(k.Scalars, func(e *ir.Expr) string { return storedType(e.Type) })...)
		args := sequence(len(types), func(i int) string { return fmt.Sprintf("*(%s *)&args[%d], ", types[i], i) })
		fmt.Fprintf(&renames, "#define %[1]s device_%[1]s\n", k.Name)
		fmt.Fprintf(&entries, "#undef %[1]s\nextern \"C\" int %[1]s(void *, u64 *args) { device_%[1]s(%[2]s0, 0); return 0; }\n",
			k.Name, strings.Join(args, ""))
	}
	return renames.String() + source.Text + entries.String() +
		"__attribute__((weak)) void standin_check_atomic(const void *, unsigned long) {}\n"
}

// compile builds the runner and the kernels, and returns the command that runs them.
func (s *suite) compile(t *testing.T) *exec.Cmd {
	folder := t.TempDir()
	runner, library := filepath.Join(folder, "runner"), filepath.Join(folder, "kernels.so")
	execute(t, "cc", "-pthread", "-I../plan", "testdata/runner.c", "-o", runner, "-ldl")
	args := []string{"-O2", "-shared", "-fPIC", "-o", library}
	for i, source := range s.sources(t) {
		text, flags := source.Text, append(source.Flags, "-xc")
		if s.cuda {
			text = hostEntries(source)
			flags = []string{"-xc++", "-std=c++17", "-include", "../../tests/standin/src/device.h", "-fno-strict-aliasing",
				"-fsanitize=alignment,signed-integer-overflow,shift,float-cast-overflow", "-fsanitize-undefined-trap-on-error"}
		}
		path := filepath.Join(folder, fmt.Sprint(i))
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		args = slices.Concat(args, flags, []string{path})
	}
	execute(t, s.compiler, append(args, "-lm")...)
	return exec.Command(runner, library)
}

// check runs each case twice, with unmapped memory just before its buffers and then just after.
func (s *suite) check(t *testing.T) {
	var input, messages bytes.Buffer
	for _, c := range s.cases {
		c.write(&input, 0)
		c.write(&input, 1)
	}
	runner := s.compile(t)
	runner.Stdin, runner.Stderr = &input, &messages
	printed, err := runner.Output()
	output := bytes.NewBuffer(printed)
	for _, c := range s.cases {
		if c.want == nil {
			o := newOracle(c)
			o.run(c.kernel.Body)
			c.want = &o.outcome
		}
		for range 2 {
			require.NotZero(t, output.Len(), "%s%v %s", c.kernel.Label, err, &messages)
			c.compare(t, output)
		}
	}
}

func (c *testCase) write(input *bytes.Buffer, atEnd int) {
	put := func(word uint64, size int) { input.Write(binary.LittleEndian.AppendUint64(nil, word)[:size]) }
	var number int
	_, _ = fmt.Sscanf(c.kernel.Name, "k%d", &number)
	for _, n := range []int{number, atEnd, len(c.kernel.Buffers), len(c.scalars)} {
		put(uint64(n), 8)
	}
	for _, access := range c.kernel.Buffers {
		t, values := access.Buffer.Type, c.contents[access.Buffer]
		put(uint64(len(values)*t.Bytes()), 8)
		for _, v := range values {
			put(v.Stored(t), t.Bytes())
		}
	}
	for i, scalar := range c.kernel.Scalars {
		put(c.scalars[i].Stored(scalar.Type), 8)
	}
}

func (c *testCase) compare(t *testing.T, output *bytes.Buffer) {
	get := func(size int) uint64 {
		var word [8]byte
		copy(word[:], output.Next(size))
		return binary.LittleEndian.Uint64(word[:])
	}
	assert.Equal(t, c.want.status, get(8), "status of %s", c.kernel.Label)
	assert.Zero(t, get(8), "allocations left by %s", c.kernel.Label)
	events := sequence(int(get(8)), func(int) uint64 { return get(8) })
	assert.Equal(t, fmt.Sprint(c.want.events), fmt.Sprint(events), "events of %s", c.kernel.Label)
	for n, access := range c.kernel.Buffers {
		element, wanted := access.Buffer.Type, c.want.buffers[access.Buffer]
		for i, word := range sequence(len(wanted), func(int) uint64 { return get(element.Bytes()) }) {
			if got := ir.FromStored(element, word); word != wanted[i].Stored(element) && !c.closeEnough(element, got, wanted[i]) {
				first := c.kernel.Buffers[0].Buffer
				t.Errorf("%selement %d of buffer %d is %#x, not %#x; buffer 0 has %#x", c.kernel.Label, i, n, word,
					wanted[i].Stored(element), c.contents[first][i%len(c.contents[first])].Stored(first.Type))
				break
			}
		}
	}
}

func (c *testCase) closeEnough(t ir.Type, got, want ir.Value) bool {
	if !t.IsFloat() || math.IsNaN(got.Float()) || math.IsNaN(want.Float()) {
		return t.IsFloat() && math.IsNaN(got.Float()) && math.IsNaN(want.Float())
	}
	return math.Abs(float64(int64(got.Stored(t)-want.Stored(t)))) <= c.ulps
}
