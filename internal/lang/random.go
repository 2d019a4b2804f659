package lang

import (
	"cmp"
	"strconv"
	"sync/atomic"

	"halgo/internal/ir"
	"halgo/internal/unwind"
)

// RandomSite is one call of a random function. An ir.OpVar of type uint32 names it until a
// definition binds it with RandomBits.
type RandomSite struct {
	Number uint32
	Scope  *RandomScope // that numbers the definitions which bind it; nil for the process's
}

// Label implements ir.Referent.
func (s RandomSite) Label() string { return "random" + strconv.Itoa(int(s.Number)) }

// Counter numbers things throughout a process.
type Counter struct{ atomic.Uint64 }

// Reach raises the counter to count, unless it is there already.
func (c *Counter) Reach(count uint64) {
	for now := c.Load(); now < count && !c.CompareAndSwap(now, count); {
		now = c.Load()
	}
}

// RandomScope numbers random sites and definitions from the start, so that they give the same values
// whatever else the process has made.
type RandomScope struct{ sites, definitions Counter }

var processRandom RandomScope

// scopedSite keeps the sites of a scope apart from the process's, which one pipeline may also have.
const scopedSite = 1 << 31

func (s *RandomScope) nextSite() RandomSite {
	if s == nil {
		return RandomSite{Number: uint32(processRandom.sites.Add(1) - 1)}
	}
	return RandomSite{uint32(s.sites.Add(1)-1) | scopedSite, s}
}

// NextDefinition numbers a definition that has random sites. Nil is the process's scope.
func (s *RandomScope) NextDefinition() uint32 {
	return uint32(cmp.Or(s, &processRandom).definitions.Add(1))
}

// Apply is the package's Apply for a random function whose site belongs to s.
func (s *RandomScope) Apply(name string, seed ...Operand) (_ *ir.Expr, err error) {
	defer unwind.Catch(&err)
	op, known := randomOperators(s)[name]
	require(known, "%q is not a random function", name)
	result := op.build(op.settle(name, seed))
	return result, CheckDepth(result)
}

// Counters holds the numbers of random sites and definitions that a process has made.
type Counters struct {
	Sites       uint32 `json:"sites"`
	Definitions uint32 `json:"definitions"`
}

// RandomCounters gives this process's counts.
func RandomCounters() Counters {
	return Counters{uint32(processRandom.sites.Load()), uint32(processRandom.definitions.Load())}
}

// SkipRandom keeps new random numbers apart from those that another process made.
func SkipRandom(made Counters) {
	processRandom.sites.Reach(uint64(made.Sites))
	processRandom.definitions.Reach(uint64(made.Definitions))
}

func randomOperators(scope *RandomScope) map[string]operator {
	return map[string]operator{
		"random_uint": {most: 1, build: func(c call) *ir.Expr {
			return scope.random(c, func(bits *ir.Expr) *ir.Expr { return bits })
		}},
		"random_int": {most: 1, build: func(c call) *ir.Expr {
			return ir.Reinterpret(ir.Int32, scope.random(c, func(bits *ir.Expr) *ir.Expr { return bits }))
		}},
		"random_float": {most: 1, build: func(c call) *ir.Expr {
			return scope.random(c, func(bits *ir.Expr) *ir.Expr {
				return ir.Mul(cast(ir.Float32, cast(ir.Int32, shr(bits, 32-23))), ir.Float(ir.Float32, 0x1p-23))
			})
		}},
	}
}

func (s *RandomScope) random(c call, shape func(bits *ir.Expr) *ir.Expr) *ir.Expr {
	site := s.nextSite()
	bits := ir.Var(ir.UInt32, site)
	for _, seed := range c.args {
		require(seed.Type == ir.Int32 || seed.Type == ir.UInt32 && c.name != "random_float",
			"The seed passed to %s must have type Int(32), but instead is %v of type %v", c.name, seed, seed.Type)
		bits = scramble(ir.Xor(bits, unsigned(seed)))
	}
	return ir.Named("random", shape(bits), append(c.args, ir.Int(int64(site.Number&^scopedSite)))...)
}

// RandomBits hashes a site, a definition's number, and its variables, innermost first.
func RandomBits(site RandomSite, definition uint32, variables []*ir.Expr) *ir.Expr {
	const golden = 0x9e3779b9
	bits := scramble(ir.Add(scramble(ir.Number(ir.UInt32, int64(site.Number)+golden)),
		ir.Number(ir.UInt32, int64(definition))))
	// The outer variables go in first, so that their part of the work leaves the inner loops.
	for i := len(variables) - 1; i >= 0; i-- {
		bits = scramble(ir.Add(bits, ir.Mul(unsigned(variables[i]), like(bits, golden))))
	}
	return bits
}

// scramble is the finalizer of MurmurHash3: a permutation in which every bit affects every other.
func scramble(bits *ir.Expr) *ir.Expr {
	bits = ir.Mul(ir.Xor(bits, shr(bits, 16)), like(bits, 0x85ebca6b))
	bits = ir.Mul(ir.Xor(bits, shr(bits, 13)), like(bits, 0xc2b2ae35))
	return ir.Xor(bits, shr(bits, 16))
}
