package lang

import (
	"strconv"
	"sync/atomic"

	"halgo/internal/ir"
)

// RandomSite is one call of a random function. An ir.OpVar of type uint32 names it until a
// definition binds it with RandomBits.
type RandomSite struct{ Number uint32 }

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

var randomSites, randomDefinitions Counter

// Counters holds the numbers of random sites and definitions that a process has made.
type Counters struct {
	Sites       uint32 `json:"sites"`
	Definitions uint32 `json:"definitions"`
}

// RandomCounters gives this process's counts.
func RandomCounters() Counters {
	return Counters{uint32(randomSites.Load()), uint32(randomDefinitions.Load())}
}

// SkipRandom keeps new random numbers apart from those that another process made.
func SkipRandom(made Counters) {
	randomSites.Reach(uint64(made.Sites))
	randomDefinitions.Reach(uint64(made.Definitions))
}

func randomOperators() map[string]operator {
	return map[string]operator{
		"random_uint": {most: 1, build: func(c call) *ir.Expr { return random(c, func(bits *ir.Expr) *ir.Expr { return bits }) }},
		"random_int": {most: 1, build: func(c call) *ir.Expr {
			return ir.Reinterpret(ir.Int32, random(c, func(bits *ir.Expr) *ir.Expr { return bits }))
		}},
		"random_float": {most: 1, build: func(c call) *ir.Expr {
			return random(c, func(bits *ir.Expr) *ir.Expr {
				return ir.Mul(cast(ir.Float32, cast(ir.Int32, shr(bits, 32-23))), ir.Float(ir.Float32, 0x1p-23))
			})
		}},
	}
}

func random(c call, shape func(bits *ir.Expr) *ir.Expr) *ir.Expr {
	site := RandomSite{uint32(randomSites.Add(1) - 1)}
	bits := ir.Var(ir.UInt32, site)
	for _, seed := range c.args {
		require(seed.Type == ir.Int32 || seed.Type == ir.UInt32 && c.name != "random_float",
			"The seed passed to %s must have type Int(32), but instead is %v of type %v", c.name, seed, seed.Type)
		bits = scramble(ir.Xor(bits, unsigned(seed)))
	}
	return ir.Named("random", shape(bits), append(c.args, ir.Int(int64(site.Number)))...)
}

// NextRandomDefinition numbers a definition that has random sites.
func NextRandomDefinition() uint32 { return uint32(randomDefinitions.Add(1)) }

// RandomBits hashes a site, a definition's number, and its variables, innermost first.
func RandomBits(site RandomSite, definition uint32, variables []*ir.Expr) *ir.Expr {
	const golden = 0x9e3779b9
	bits := scramble(ir.Add(scramble(ir.Number(ir.UInt32, int64(site.Number)+golden)), ir.Number(ir.UInt32, int64(definition))))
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
