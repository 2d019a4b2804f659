package runtime

import (
	"math/bits"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"halgo/internal/plan"
)

// The signature cache keeps at most its sets times its ways of resolutions.
const (
	signatureSetBits = 6
	signatureWays    = 4
)

// signatureCache finds the resolution for a call's signature with no lock. A signature is the GPU,
// the arrays' layouts and the scalars that steer some variant's host plan.
type signatureCache struct {
	sets    [1 << signatureSetBits][signatureWays]atomic.Pointer[resolution]
	scalars atomic.Pointer[[]int] // only grows, so the length of a key tells which list it followed
	growing sync.Mutex
}

// alignmentOf is capped at plan.MaxAlignment, which a null address also gets.
func alignmentOf(arg *Arg) int { return 1 << bits.TrailingZeros64(arg.Data|plan.MaxAlignment) }

// sign leaves the call's signature in c.key, and returns its set.
func (s *signatureCache) sign(c *Call) *[signatureWays]atomic.Pointer[resolution] {
	key := append(c.key[:0], 0)
	if gpu := c.gpu(); gpu != nil {
		key[0] = uint64(gpu.Architecture)<<48 | uint64(gpu.Multiprocessors)<<32 | uint64(gpu.MaxSharedBytes)
	}
	for i := range c.args {
		if arg := &c.args[i]; arg.Flags&Array != 0 {
			key = append(key, uint64(alignmentOf(arg)))
			for _, d := range arg.dims() {
				key = append(key, uint64(d.Min), uint64(d.Extent), uint64(d.Stride))
			}
		}
	}
	for _, i := range *s.scalars.Load() {
		key = append(key, c.args[i].Data)
	}
	c.key = key
	var hash uint64
	for _, word := range key {
		hash = bits.RotateLeft64(hash, 7) + word
	}
	return &s.sets[hash*0x9e3779b97f4a7c15>>(64-signatureSetBits)]
}

func (s *signatureCache) find(c *Call) *resolution {
	set := s.sign(c)
	for way := range set {
		if r := set[way].Load(); r != nil && slices.Equal(r.key, c.key) && r.passesRechecks(c) {
			return r
		}
	}
	return nil
}

func (s *signatureCache) add(c *Call, r *resolution) {
	set := s.sign(c)
	r.key = slices.Clone(c.key)
	for way := range set {
		if set[way].CompareAndSwap(nil, r) {
			return
		}
	}
	set[rand.IntN(signatureWays)].Store(r)
}

// include makes scalars part of every later signature.
func (s *signatureCache) include(scalars []int) {
	s.growing.Lock()
	defer s.growing.Unlock()
	all := slices.Clone(*s.scalars.Load())
	for _, index := range scalars {
		if !slices.Contains(all, index) {
			all = append(all, index)
		}
	}
	s.scalars.Store(&all)
}
