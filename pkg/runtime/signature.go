package runtime

import (
	"errors"
	"math/bits"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"halgo/internal/ir"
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

func (e *Executable) resolved(c *Call) (*resolution, error) {
	if r := e.signatures.find(c); r != nil {
		return r, nil
	}
	footprints, request, err := e.describeCall(c)
	if err != nil {
		return nil, err
	}
	var first *refusal
	for {
		p, err := e.specialize(c, request)
		if err != nil && first != nil && !c.stopped() {
			return nil, first // which says more than the failure of a variant that nobody asked for
		} else if err != nil {
			return nil, err
		}
		e.signatures.include(p.steers)
		r, err := resolve(c, p, footprints)
		if err == nil {
			r.request = request
			e.signatures.add(c, r)
			return r, nil
		}
		refused, ok := errors.AsType[*refusal](err)
		if !ok || refused.retry&^request.Retry == 0 {
			// The most general variant asks the least, so its complaint is the one to act on.
			return nil, err
		}
		if first == nil {
			first = refused
		}
		request.Retry |= refused.retry
	}
}

// refusal is a failed check of the host plan.
type refusal struct {
	message string
	retry   ir.Retry
	program *program
}

func (r *refusal) Error() string { return r.message }

// describeCall checks the arrays' layouts, and puts them in the compiler's terms.
func (e *Executable) describeCall(c *Call) ([]footprint, plan.Request, error) {
	footprints := make([]footprint, len(c.args))
	request := plan.Request{GPU: c.gpu(), Layouts: make([]plan.Layout, len(c.args))}
	for i := range c.args {
		arg, param := &c.args[i], &e.params[i]
		if !param.IsBuffer {
			continue
		}
		f, err := newFootprint(arg.Type, arg.dims())
		switch {
		case err != nil:
			return nil, request, argError(param, "%w", err)
		case f.span > 0 && alignmentOf(arg) < arg.Type.Bytes():
			return nil, request, argError(param, "is at the address %#x, which is not aligned to its %d-byte elements; "+
				"pass an aligned copy", arg.Data, arg.Type.Bytes())
		case param.IsOutput && (f.broadcast && !param.Repeats || f.tangled):
			return nil, request, argError(param, "has strides that make its elements overlap in memory; "+
				"pass an array whose elements are distinct")
		}
		footprints[i] = f
		request.Layouts[i] = plan.Layout{Dims: slices.Clone(arg.dims()), Alignment: max(alignmentOf(arg), arg.Type.Bytes())}
	}
	return footprints, request, nil
}
