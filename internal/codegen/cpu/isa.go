package cpu

import (
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/cpu"
)

// level is a set of vector instructions. Each includes those before it.
type level uint8

const (
	portable level = iota // 16-byte vectors in the compiler's generic operations: SSE2 or NEON
	sse41
	avx
	avx2
	avx512 // F, BW, DQ and VL
)

type instructionSet struct {
	level           level
	fma, f16c, vbmi bool
	fastGather      bool // on AMD and on Intel before Sapphire Rapids, single loads keep up or win
}

// VectorBytes is the size of the widest vector register that code for these features uses.
// Nil stands for the host's features.
func VectorBytes(features []string) int { return instructionSetOf(features).vectorBytes() }

func (s instructionSet) vectorBytes() int {
	return [...]int{portable: 16, sse41: 16, avx: 16, avx2: 32, avx512: 64}[s.level]
}

func instructionSetOf(features []string) instructionSet {
	if runtime.GOARCH != "amd64" {
		return instructionSet{}
	}
	if features == nil {
		return hostInstructionSet()
	}
	has := func(name string) bool { return slices.Contains(features, name) }
	hasFamily := func(prefix string) bool {
		return slices.ContainsFunc(features, func(name string) bool { return strings.HasPrefix(name, prefix) })
	}
	var s instructionSet
	switch {
	case hasFamily("avx512") && !has("avx512_knl"):
		s.level = avx512
	case has("avx2") || has("avx512_knl"):
		s.level = avx2
	case has("avx"):
		s.level = avx
	case has("sse41"):
		s.level = sse41
	}
	s.fma = s.level >= avx2 || s.level == avx && has("fma")
	s.f16c = s.level >= avx2 || s.level == avx && has("f16c")
	s.vbmi = s.level == avx512 && (has("avx512_cannonlake") || has("avx512_sapphirerapids") || hasFamily("avx512_zen"))
	s.fastGather = has("avx512_sapphirerapids")
	return s
}

func hostInstructionSet() instructionSet {
	x := &cpu.X86
	switch {
	case x.HasAVX512F && x.HasAVX512BW && x.HasAVX512DQ && x.HasAVX512VL:
		return instructionSet{level: avx512, fma: true, f16c: true, vbmi: x.HasAVX512VBMI, fastGather: x.HasAMXTile}
	case x.HasAVX2 && x.HasFMA:
		return instructionSet{level: avx2, fma: true, f16c: true}
	case x.HasAVX:
		return instructionSet{level: avx}
	case x.HasSSE41:
		return instructionSet{level: sse41}
	}
	return instructionSet{}
}

func (m *machine) flags() []string {
	contract := "-ffp-contract=fast"
	if m.StrictFloat {
		contract = "-ffp-contract=off"
	}
	flags := []string{
		contract, "-fno-math-errno", "-fno-trapping-math", "-fno-strict-aliasing", "-flax-vector-conversions",
	}
	add := func(wanted bool, more ...string) {
		if wanted {
			flags = append(flags, more...)
		}
	}
	add(m.isa.level == sse41, "-msse4.1")
	add(m.isa.level == avx, "-mavx")
	add(m.isa.level == avx2, "-mavx2")
	add(m.isa.level == avx512, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl")
	add(m.isa.vbmi, "-mavx512vbmi")
	add(m.isa.fma, "-mfma")
	add(m.isa.f16c, "-mf16c")
	add(m.Sanitize, "-fsanitize=address")
	return flags
}
