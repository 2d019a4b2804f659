package footprint

import (
	"bytes"
	"crypto/subtle"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"sync"

	"halgo/internal/ir"
	"halgo/internal/native"
)

// comparedAtOnce is the bytes that are taken apart into elements when any of them differs.
const comparedAtOnce = 4096

// tolerances, by a float's bits, allow for sums in another order and for fused multiplications.
var tolerances = map[int]float64{16: 1.0 / 128, 32: 1e-4, 64: 1e-10}

// errDiffer ends a comparison early.
var errDiffer = errors.New("the arrays differ")

// Complement sets each byte to the opposite of another array's, so that the two cannot agree.
func Complement(to, from []byte) {
	ones := bytes.Repeat([]byte{0xff}, comparedAtOnce)
	for len(from) > 0 {
		done := subtle.XORBytes(to, from, ones)
		to, from = to[done:], from[done:]
	}
}

// Agree compares two host arrays of one footprint. Integers must be equal. A float may be off by
// a small part of its own size, or of the typical one.
func Agree(t ir.Type, f *Footprint, got, want uintptr) bool {
	if f.Span == 0 {
		return true
	}
	typical := sync.OnceValue(func() float64 { return meanMagnitude(t, f, want) })
	return EachOffset(f.Axes, f.Low, func(offset int64) error {
		for done := int64(0); done < f.Run; done += comparedAtOnce {
			at, length := uintptr(offset+done), min(comparedAtOnce, f.Run-done)
			a, b := native.Bytes(got+at, length), native.Bytes(want+at, length)
			if !bytes.Equal(a, b) && !(t.IsFloat() && areClose(t, a, b, typical())) {
				return errDiffer
			}
		}
		return nil
	}) == nil
}

func areClose(t ir.Type, got, want []byte, typical float64) bool {
	size, tolerance := t.Bytes(), tolerances[int(t.Bits)]
	for i := 0; i < len(want); i += size {
		a, b := floatFrom(t, got[i:i+size]), floatFrom(t, want[i:i+size])
		isNear := !math.IsInf(b, 0) && math.Abs(a-b) <= tolerance*(math.Abs(b)+typical)
		if !isNear && a != b && !(math.IsNaN(a) && math.IsNaN(b)) {
			return false
		}
	}
	return true
}

// meanMagnitude leaves out what is not finite.
func meanMagnitude(t ir.Type, f *Footprint, array uintptr) float64 {
	var total, count float64
	_ = EachOffset(f.Axes, f.Low, func(offset int64) error {
		for element := range slices.Chunk(native.Bytes(array+uintptr(offset), f.Run), t.Bytes()) {
			if magnitude := math.Abs(floatFrom(t, element)); magnitude <= math.MaxFloat64 {
				total, count = total+magnitude, count+1
			}
		}
		return nil
	})
	return min(total, math.MaxFloat64) / max(count, 1)
}

func floatFrom(t ir.Type, element []byte) float64 {
	var word [8]byte
	copy(word[:], element)
	return ir.FromStored(t, binary.LittleEndian.Uint64(word[:])).Float()
}
