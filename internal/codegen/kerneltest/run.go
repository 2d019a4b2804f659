package kerneltest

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
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	host "golang.org/x/sys/cpu"

	"halgo/internal/codegen"
	"halgo/internal/codegen/cpu"
	"halgo/internal/codegen/cuda"
	"halgo/internal/ir"
	"halgo/internal/plan"
)

var (
	seed       = flag.Uint64("seed", 1, "seed of the random cases")
	compilers  = flag.String("compilers", "gcc,clang", "C compilers to test with")
	exhaustive = flag.Bool("exhaustive", false, "run every case on every machine, not a share of them")
)

// Machine is a compiler and a target. CUDA source runs on the host, as the stand-in driver runs it.
type Machine struct {
	Compiler     string
	cpu.Options  // of which a GPU has only StrictFloat
	CUDA         bool
	Architecture int // of a GPU
}

// GPU is the machine for CUDA.
var GPU = Machine{Compiler: "g++", CUDA: true, Architecture: 90}

// CPU is the machine that has just some features.
func CPU(compiler string, features ...string) Machine {
	return Machine{Compiler: compiler, Options: cpu.Options{Features: append([]string{}, features...)}}
}

// Machines lists those whose code this host can run.
func Machines() []Machine {
	x := &host.X86
	hasAVX512 := x.HasAVX512F && x.HasAVX512BW && x.HasAVX512DQ && x.HasAVX512VL
	runs := []bool{x.HasSSE41, x.HasAVX2 && x.HasFMA, hasAVX512, hasAVX512 && x.HasAVX512VBMI}
	all := []Machine{GPU}
	for _, compiler := range strings.Split(*compilers, ",") {
		all = append(all, CPU(compiler))
		for i, feature := range []string{"sse41", "avx2", "avx512_skylake", "avx512_sapphirerapids"} {
			if runs[i] {
				all = append(all, CPU(compiler, feature))
			}
		}
	}
	return all
}

// OnEveryMachine compares the cases that build adds with the oracle. The machines deal out the cases so that
// each runs on one in every spread of them.
func OnEveryMachine(t *testing.T, spread int, build func(*Suite)) {
	for i, m := range Machines() {
		t.Run(fmt.Sprint(filepath.Base(m.Compiler), m.Features), func(t *testing.T) {
			t.Parallel()
			s := NewSuite(m, uint64(i))
			if build(s); !*exhaustive {
				turn := i
				s.Cases = slices.DeleteFunc(s.Cases, func(*Case) bool { turn++; return turn%spread != 0 })
			}
			s.Check(t)
		})
	}
}

// NewSuite starts a suite with its own stream of random numbers.
func NewSuite(m Machine, stream uint64) *Suite {
	return &Suite{Machine: m, Pool: ir.NewPool(), Random: rand.New(rand.NewPCG(*seed, stream))}
}

// Sources prints the suite's kernels.
func (s *Suite) Sources(t *testing.T) (sources []plan.Source) {
	var err error
	if kernels := ir.Map(s.Cases, func(c *Case) *ir.Kernel { return c.Kernel }); s.CUDA {
		sources, err = cuda.Sources(kernels, cuda.Options{StrictFloat: s.StrictFloat, Architecture: s.Architecture})
	} else {
		sources, err = cpu.Sources(kernels, s.Options)
	}
	require.NoError(t, err)
	return sources
}

func moduleRoot(t *testing.T) string {
	module, err := exec.Command("go", "env", "GOMOD").Output()
	require.NoError(t, err)
	return filepath.Dir(string(module))
}

// Execute runs a program that must succeed. It skips the test if that is not installed.
func Execute(t *testing.T, name string, args ...string) {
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
		types := ir.Map(k.Buffers, func(a ir.Access) string { return codegen.StoredType(a.Buffer.Type) + " *" })
		types = append(types, ir.Map(k.Scalars, func(e *ir.Expr) string { return codegen.StoredType(e.Type) })...)
		args := Sequence(len(types), func(i int) string { return fmt.Sprintf("*(%s *)&args[%d], ", types[i], i) })
		fmt.Fprintf(&renames, "#define %[1]s device_%[1]s\n", k.Name)
		fmt.Fprintf(&entries, "#undef %[1]s\n"+
			"extern \"C\" int %[1]s(void *, u64 *args) { device_%[1]s(%[2]s0, 0); return 0; }\n",
			k.Name, strings.Join(args, ""))
	}
	return renames.String() + source.Text + entries.String() +
		"__attribute__((weak)) void standin_check_atomic(const void *, unsigned long) {}\n"
}

// compile builds the runner and the kernels, and returns the command that runs them.
func (s *Suite) compile(t *testing.T) *exec.Cmd {
	folder := t.TempDir()
	runner, library := filepath.Join(folder, "runner"), filepath.Join(folder, "kernels.so")
	root := moduleRoot(t)
	Execute(t, "cc", "-pthread", "-I", root+"/internal/plan", root+"/internal/codegen/kerneltest/testdata/runner.c",
		"-o", runner, "-ldl")
	args := []string{"-O2", "-shared", "-fPIC", "-o", library}
	for i, source := range s.Sources(t) {
		text, flags := source.Text, append(source.Flags, "-xc")
		if s.CUDA {
			text = hostEntries(source)
			flags = []string{"-xc++", "-std=c++17", "-include", root + "/tests/standin/src/device.h", "-fno-strict-aliasing",
				"-fsanitize=alignment,signed-integer-overflow,shift,float-cast-overflow", "-fsanitize-undefined-trap-on-error"}
		}
		path := filepath.Join(folder, fmt.Sprint(i))
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		args = slices.Concat(args, flags, []string{path})
	}
	Execute(t, s.Compiler, append(args, "-lm")...)
	return exec.Command(runner, library)
}

// Check runs each case twice, with unmapped memory just before its buffers and then just after.
func (s *Suite) Check(t *testing.T) {
	var input, messages bytes.Buffer
	for _, c := range s.Cases {
		c.write(&input, 0)
		c.write(&input, 1)
	}
	runner := s.compile(t)
	runner.Stdin, runner.Stderr = &input, &messages
	printed, err := runner.Output()
	output := bytes.NewBuffer(printed)
	for _, c := range s.Cases {
		if c.Want == nil {
			o := newOracle(c)
			o.run(c.Kernel.Body)
			c.Want = &o.Outcome
		}
		for range 2 {
			require.NotZero(t, output.Len(), "%s%v %s", c.Kernel.Label, err, &messages)
			c.compare(t, output)
		}
	}
}

func (c *Case) write(input *bytes.Buffer, atEnd int) {
	put := func(word uint64, size int) { input.Write(binary.LittleEndian.AppendUint64(nil, word)[:size]) }
	var number int
	_, _ = fmt.Sscanf(c.Kernel.Name, "k%d", &number)
	for _, n := range []int{number, atEnd, len(c.Kernel.Buffers), len(c.scalars)} {
		put(uint64(n), 8)
	}
	for _, access := range c.Kernel.Buffers {
		t, values := access.Buffer.Type, c.Contents[access.Buffer]
		put(uint64(len(values)*t.Bytes()), 8)
		for _, v := range values {
			put(v.Stored(t), t.Bytes())
		}
	}
	for i, scalar := range c.Kernel.Scalars {
		put(c.scalars[i].Stored(scalar.Type), 8)
	}
}

func (c *Case) compare(t *testing.T, output *bytes.Buffer) {
	get := func(size int) uint64 {
		var word [8]byte
		copy(word[:], output.Next(size))
		return binary.LittleEndian.Uint64(word[:])
	}
	assert.Equal(t, c.Want.Status, get(8), "status of %s", c.Kernel.Label)
	assert.Zero(t, get(8), "allocations left by %s", c.Kernel.Label)
	events := Sequence(int(get(8)), func(int) uint64 { return get(8) })
	assert.Equal(t, fmt.Sprint(c.Want.Events), fmt.Sprint(events), "events of %s", c.Kernel.Label)
	for n, access := range c.Kernel.Buffers {
		element, wanted := access.Buffer.Type, c.Want.buffers[access.Buffer]
		for i, word := range Sequence(len(wanted), func(int) uint64 { return get(element.Bytes()) }) {
			if got := ir.FromStored(element, word); word != wanted[i].Stored(element) &&
				!c.closeEnough(element, got, wanted[i]) {
				first := c.Kernel.Buffers[0].Buffer
				t.Errorf("%selement %d of buffer %d is %#x, not %#x; buffer 0 has %#x", c.Kernel.Label, i, n, word,
					wanted[i].Stored(element), c.Contents[first][i%len(c.Contents[first])].Stored(first.Type))
				break
			}
		}
	}
}

func (c *Case) closeEnough(t ir.Type, got, want ir.Value) bool {
	if !t.IsFloat() || math.IsNaN(got.Float()) || math.IsNaN(want.Float()) {
		return t.IsFloat() && math.IsNaN(got.Float()) && math.IsNaN(want.Float())
	}
	return math.Abs(float64(int64(got.Stored(t)-want.Stored(t)))) <= c.ULPs
}
