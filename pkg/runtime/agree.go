package runtime

import (
	"bytes"
	"crypto/subtle"
	"encoding/binary"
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

func complement(to, from []byte) {
	ones := bytes.Repeat([]byte{0xff}, comparedAtOnce)
	for len(from) > 0 {
		done := subtle.XORBytes(to, from, ones)
		to, from = to[done:], from[done:]
	}
}

// agree compares two host arrays of one footprint. Integers must be equal. A float may be off by
// a small part of its own size, or of the typical one.
func agree(t Type, f *footprint, got, want uintptr) bool {
	if f.span == 0 {
		return true
	}
	typical := sync.OnceValue(func() float64 { return meanMagnitude(t, f, want) })
	return eachOffset(f.axes, f.low, func(offset int64) error {
		for done := int64(0); done < f.run; done += comparedAtOnce {
			at, length := uintptr(offset+done), min(comparedAtOnce, f.run-done)
			a, b := native.Bytes(got+at, length), native.Bytes(want+at, length)
			if !bytes.Equal(a, b) && !(t.IsFloat() && areClose(t, a, b, typical())) {
				return ErrDisagrees
			}
		}
		return nil
	}) == nil
}

func areClose(t Type, got, want []byte, typical float64) bool {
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
func meanMagnitude(t Type, f *footprint, array uintptr) float64 {
	var total, count float64
	_ = eachOffset(f.axes, f.low, func(offset int64) error {
		for element := range slices.Chunk(native.Bytes(array+uintptr(offset), f.run), t.Bytes()) {
			if magnitude := math.Abs(floatFrom(t, element)); magnitude <= math.MaxFloat64 {
				total, count = total+magnitude, count+1
			}
		}
		return nil
	})
	return min(total, math.MaxFloat64) / max(count, 1)
}

func floatFrom(t Type, element []byte) float64 {
	var word [8]byte
	copy(word[:], element)
	return ir.FromStored(t, binary.LittleEndian.Uint64(word[:])).Float()
}
