package cpu

import (
	"fmt"

	"halgo/internal/codegen"
	"halgo/internal/ir"
)

// The intrinsics that only AVX-512 vectors have.
const (
	scale    = "scale"    // (x, n): x * 2**n for a whole float n
	majority = "majority" // of three words, bit by bit
)

func scaled(x, n *ir.Expr) *ir.Expr { return codegen.Intrinsic(scale, x.Type, x, n) }

func majorityOf(a, b, c *ir.Expr) *ir.Expr { return codegen.Intrinsic(majority, a.Type, a, b, c) }

// isAVX512Vector reports whether e is about to be printed as one.
func (f *function) isAVX512Vector(e *ir.Expr) bool {
	return f.isa.level == avx512 && f.chunk != nil && f.chunk.varies(e)
}

// halfConversion names a function that converts between float32 and float16 in hardware.
func (f *function) halfConversion(from, to ir.Type) string {
	name := fmt.Sprintf("%s_to_%s", from, to)
	if to == ir.Float32 {
		f.NeedFunction(`f32 %s(i32 x) { f32 r; __asm__("vcvtph2ps %%1, %%0" : "=x"(r) : "x"(x)); return r; }`, name)
	} else {
		f.NeedFunction(`u16 %s(f32 x) { i32 r; __asm__("vcvtps2ph $0, %%1, %%0" : "=x"(r) : "x"(x)); return r; }`, name)
	}
	return name
}

// opaque names an identity function that a C compiler cannot fuse operations across.
func (f *function) opaque(ctype string) string {
	f.Need(`#if defined(__x86_64__)
#define IN_PLACE "+v"
#elif defined(__aarch64__)
#define IN_PLACE "+w"
#else
#define IN_PLACE "+m"
#endif`)
	f.NeedFunction(`%[1]s opaque_%[1]s(%[1]s x) { __asm__("" : IN_PLACE(x)); return x; }`, ctype)
	return "opaque_" + ctype
}
