// Package lower turns scheduled definitions into a host plan and kernels. It runs a table of passes,
// the first of which builds one loop nest with all bounds inferred.
package lower

import (
	"context"
	"fmt"
	"io"
	"time"

	"halgo/internal/def"
	"halgo/internal/ir"
	"halgo/internal/plan"
	"halgo/internal/unwind"
)

// Config selects one variant of a pipeline.
type Config struct {
	Inputs    []*def.Param
	Facts     []BufferFacts // one for each of Inputs, then for each element of each output
	Constants []Constant
	GPU       *plan.GPU
	Retry     ir.Retry
	// Fallback is a variant with another schedule, to try if this one reads outside an argument or
	// does not fit the device.
	Fallback ir.Retry
	Features []string // of the target

	Trace         def.Trace // for every Func
	TracePipeline bool

	Verify bool      // check the statement after each pass
	Dump   io.Writer // receives the statement after each pass

	asWritten bool // keep every loop that the schedule implies
}

// Limits on what one pipeline may lower to.
const (
	MaxNodes    = 1 << 21 // expression nodes
	MaxUnrolled = 1 << 15 // statements that unrolling may make in one kernel or outermost loop
	MaxStages   = 1 << 13 // loop nests, counting each copy of an inlined Func that has updates

	MaxInlinedCalls = 1 << 16 // refuses exponential inlining long before MaxNodes does
)

type pass struct {
	name string
	run  func(*lowering, ir.Stmt) ir.Stmt
}

// passes run in this order; each comment says what the pass needs from those before it.
var passes = []pass{
	{"build loop nest", (*lowering).build},             // infers all bounds; starts from no statement
	{"address storage", (*lowering).addressStorage},    // reads promises, then drops them
	{"trim loops", (*lowering).trimLoops},              // needs promises gone
	{"partition loops", (*lowering).partitionLoops},    // reads likely hints, then drops them
	{"prefetch", (*lowering).prefetch},                 // needs each loop's final form
	{"map GPU loops", (*lowering).mapGPULoops},         // adds coordinates to expanded storage
	{"roll edges", (*lowering).rollEdges},              // needs whole kernels, and to know which arrays are in registers
	{"unroll", (*lowering).unrollLoops},                // after partitioning, which may leave edges rolled
	{"read ahead", (*lowering).readAhead},              // needs the runs of updates that unrolling makes
	{"extract kernels", (*lowering).extractCPUKernels}, // decides which device each access is on
	{"end loops early", (*lowering).endLoopsEarly},     // needs kernels, with their final loops and barriers
	{"flatten", (*lowering).flatten},                   // last, so that constant offsets come out of products
}

// lowering is the state of one run.
type lowering struct {
	Config
	ctx     context.Context
	graph   *def.Graph
	pool    *ir.Pool
	program *plan.Program

	parameters map[ir.Referent]*ir.Expr // scalars and buffer fields
	externals  map[*def.Param]*storage
	functions  []*function // producers first
	bySource   map[*def.Func]*function
	callees    map[*ir.Buffer]callee
	storages   map[*ir.Buffer]*storage
	inlined    map[*ir.Expr]*ir.Expr
	computedAt map[*def.Func][]*function // by the Func whose loop they name
	hosts      map[*def.Func]bool        // the Funcs whose loops others are computed in
	unchecked  map[*ir.Expr]bool         // variables that hold an index read from memory

	lets, checks []ir.Stmt // the start of the host plan
	overshoots   bool      // a tail that the schedule left open goes outside its region
	padsPlanes   bool      // some shared memory is larger than it has to be
	nests        int
	afterLayout  []func() // complete the statements that describe root storage to the host
	root         *site
}

// Lower makes one variant of a pipeline. The program has no source yet.
func Lower(ctx context.Context, graph *def.Graph, config Config) (program *plan.Program, err error) {
	if graph, err = graph.WithWideSums(); err != nil {
		return nil, err
	}
	defer unwind.Catch(&err)
	l := newLowering(ctx, graph, config)
	var body ir.Stmt
	for _, p := range passes {
		start := time.Now()
		body = p.run(l, body)
		l.inspect(p.name, body, start)
	}
	l.program.Host, l.pool.Grew = l.host(body), nil
	return l.program, nil
}

func newLowering(ctx context.Context, graph *def.Graph, config Config) *lowering {
	l := &lowering{
		Config: config, ctx: ctx, graph: graph, pool: ir.NewPool(), program: new(plan.Program),
		parameters: map[ir.Referent]*ir.Expr{}, externals: map[*def.Param]*storage{},
		bySource: map[*def.Func]*function{}, callees: map[*ir.Buffer]callee{},
		storages: map[*ir.Buffer]*storage{}, inlined: map[*ir.Expr]*ir.Expr{},
		hosts: map[*def.Func]bool{}, computedAt: map[*def.Func][]*function{}, unchecked: map[*ir.Expr]bool{},
	}
	l.pool.Grew = func(nodes int) {
		l.poll()
		if nodes > MaxNodes {
			fail("The pipeline lowers to more than %d expression nodes. Inlining a chain of stencils or "+
				"unrolling a large loop multiplies its size: compute some Funcs at root, or unroll less.", MaxNodes)
		}
	}
	l.bindArguments()
	l.checkArgumentOverflow()
	l.importFunctions()
	l.linkStages()
	return l
}

func (l *lowering) build(ir.Stmt) ir.Stmt {
	for _, requirement := range l.graph.Requirements {
		l.check(l.parameterExpr(requirement.Cond), 0, ir.Map(requirement.Message, l.parameterExpr))
	}
	l.root = &site{lowering: l}
	body, touched := l.root.fill(nil, footprint{})
	for _, finish := range l.afterLayout {
		finish()
	}
	l.checkExternals(touched)
	return l.tracePipeline(l.traceOutputs(body))
}

// host puts the named values and the checks before body. Checks come as they were made, since what
// they establish is assumed everywhere else.
func (l *lowering) host(body ir.Stmt) ir.Stmt {
	return ir.Sequence(ir.Block(l.lets), ir.Block(l.checks), body)
}

func (l *lowering) inspect(after string, body ir.Stmt, start time.Time) {
	l.poll()
	if l.Dump != nil {
		fmt.Fprintf(l.Dump, "== after %s (%v)\n%s\n", after, time.Since(start), ir.Format(l.host(body)))
	}
	if l.Verify {
		if err := ir.Verify(l.host(body), l.argumentVariables()); err != nil {
			panic(fmt.Errorf("after %s: %w", after, err))
		}
	}
}

func (l *lowering) poll() { unwind.If(l.ctx.Err()) }

// fail ends the lowering of a program that is wrong or too large.
func fail(format string, args ...any) { unwind.If(fmt.Errorf(format, args...)) }
