package interp

import (
	"encoding/binary"
	"fmt"
	"slices"

	"halgo/internal/def"
	"halgo/internal/ir"
	"halgo/internal/plan"
	"halgo/internal/unwind"
)

// point is some coordinates as a map key.
type point struct {
	first [4]int32
	rest  string
}

func pointOf(coordinates []ir.Value) (p point) {
	var rest []byte
	for i, c := range coordinates {
		if i < len(p.first) {
			p.first[i] = int32(c)
		} else {
			rest = binary.LittleEndian.AppendUint32(rest, uint32(c))
		}
	}
	p.rest = string(rest)
	return p
}

// function is a Func with the elements computed so far.
type function struct {
	machine    *machine
	definition *def.Func
	stages     []*stage
}

// stage holds what one definition has stored. It runs one slice at a time: all of its domain, for
// one value of its pure variables. Slices are independent, since a definition reads itself only at
// those same values.
type stage struct {
	pure        []int // the positions of the pure variables among the coordinates
	domain      []plan.Dim
	predicates  []*program
	body        *program // gives the coordinates, then the values
	isWhileLoop bool     // of the language, which ends at the first step that is not admitted
	linking     ir.Linking
	started     map[point]bool
	stored      map[point][]ir.Value
}

func (m *machine) prepare(definition *def.Func) {
	if definition.Extern != "" {
		unwind.If(fmt.Errorf("the interpreter cannot run the extern Func %q", definition.Name))
	}
	f := &function{machine: m, definition: definition}
	m.funcs[definition] = f
	for _, source := range definition.Stages {
		s := &stage{started: map[point]bool{}, stored: map[point][]ir.Value{}}
		s.isWhileLoop = source.IsHiddenLoop() && source.IsWhileLoop() && len(source.Domain) == 1
		for i := range definition.Args {
			if source.IsPureIn(i) {
				s.pure = append(s.pure, i)
			}
		}
		for _, dim := range source.Domain {
			m.run(m.compile(nil, nil, dim.Min, dim.Extent), nil, func(bounds []ir.Value, _ []bool) {
				s.domain = append(s.domain, plan.Dim{Min: bounds[0].Int(), Extent: bounds[1].Int()})
			})
		}
		for _, predicate := range source.Predicates {
			s.predicates = append(s.predicates, m.compile(source, source.Variables(), predicate))
		}
		args, values := source.Stores()
		if s.linking = source.Linking; s.linking != ir.NoLinking {
			values = values[0].Args
		}
		s.body = m.compile(source, source.Variables(), slices.Concat(args, values)...)
		f.stages = append(f.stages, s)
	}
}

// read gives the tuple at some coordinates as the given stage leaves it, or has left it so far.
func (f *function) read(index int, coordinates []ir.Value) []ir.Value {
	at := pointOf(coordinates)
	for ; index >= 0; index-- {
		s := f.stages[index]
		if index > 0 || s.stored[at] == nil {
			f.runSlice(index, coordinates)
		}
		if tuple := s.stored[at]; tuple != nil {
			return tuple
		}
	}
	return f.initial(coordinates)
}

// initial is what an element holds before it is stored: zero, unless it is an output's.
func (f *function) initial(coordinates []ir.Value) []ir.Value {
	tuple := make([]ir.Value, len(f.definition.Types))
	for i, output := range f.definition.Outputs {
		if arg := f.machine.args[output]; arg != nil {
			tuple[i] = arg.load(arg.element(coordinates))
		}
	}
	return tuple
}

func (f *function) runSlice(index int, coordinates []ir.Value) {
	s, rank := f.stages[index], len(coordinates)
	var room [2 * def.MaxRank]ir.Value
	variables := room[:len(s.domain)]
	for _, position := range s.pure {
		variables = append(variables, coordinates[position])
	}
	// The pure definition has one slice for each element, so stored remembers them.
	if index > 0 {
		slice := pointOf(variables[len(s.domain):])
		if s.started[slice] {
			return
		}
		s.started[slice] = true
	}
	store := func(results []ir.Value, undefined []bool) {
		if s.linking != ir.NoLinking {
			f.link(index, s.linking, results[0].Int(), results[1].Int())
			return
		}
		size := len(f.definition.Types)
		places := len(results) / (rank + size)
		if slices.Contains(undefined[:places*rank], true) {
			return
		}
		for place := range places {
			at, first := results[place*rank:][:rank], places*rank+place*size
			tuple := slices.Clone(results[first:][:size])
			for i := range tuple {
				if undefined[first+i] {
					tuple[i] = f.previous(index, at)[i]
				}
			}
			s.stored[pointOf(at)] = tuple
		}
	}
	admitted := true
	visit := func() {
		admitted = true
		for i := 0; admitted && i < len(s.predicates); i++ {
			f.machine.run(s.predicates[i], variables, func(results []ir.Value, _ []bool) { admitted = results[0] != 0 })
		}
		if admitted {
			f.machine.run(s.body, variables, store)
		}
	}
	if !s.isWhileLoop {
		sweep(variables, s.domain, visit)
		return
	}
	for step := int64(0); admitted && step < s.domain[0].Extent; step++ {
		variables[0] = ir.Value(step)
		visit()
	}
}

// previous is what a store by the given stage would replace.
func (f *function) previous(index int, coordinates []ir.Value) []ir.Value {
	if index == 0 {
		return f.initial(coordinates)
	}
	return f.read(index, coordinates)
}
