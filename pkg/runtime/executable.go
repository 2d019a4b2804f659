package runtime

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"halgo/internal/plan"
)

// Config holds what is fixed for all the calls of an Executable.
type Config struct {
	Name     string          // for messages
	UseGPU   bool            // even if neither the schedule nor the arrays ask for it
	Debug    bool            // log each runtime call
	Sanitize bool            // give allocations no slack, for AddressSanitizer
	Handlers *SharedHandlers // the pipeline's; may be nil

	// Conform, if set, adjusts the dense dimensions that a bounds query proposes for an argument
	// to the layout that was declared for it.
	Conform func(arg int, dims []Dim)
}

// Executable runs one pipeline, compiling the variants that its calls need. It is safe for
// concurrent use.
type Executable struct {
	config   Config
	compiler plan.Compiler
	params   []Param
	outputs  []int // indices into params

	signatures signatureCache
	programs   sync.Map // from *plan.Program to *program
}

// NewExecutable compiles nothing yet.
func NewExecutable(compiler plan.Compiler, config Config) *Executable {
	e := &Executable{config: config, compiler: compiler, params: compiler.Params()}
	e.config.UseGPU = config.UseGPU || compiler.NeedsGPU()
	for i, param := range e.params {
		if param.IsOutput {
			e.outputs = append(e.outputs, i)
		}
	}
	e.signatures.scalars.Store(new([]int))
	return e
}

// Params lists the arguments of a call: the inputs, then each output's elements.
func (e *Executable) Params() []Param { return slices.Clone(e.params) }

// UsesGPU reports whether calls use CUDA even when their arrays are all on the host.
func (e *Executable) UsesGPU() bool { return e.config.UseGPU }

// Run checks every argument and then runs the pipeline. Work on device arrays is queued on the
// stream and not waited for. A call like an earlier one allocates nothing and takes no lock.
func (e *Executable) Run(request *Request) (err error) {
	if request.Repeat != nil {
		request.Repeat.WordCount = 0
	}
	c := beginCall(&request.Options, &e.config)
	defer c.end(&err)
	if empty, err := e.admit(c, request, false); empty || err != nil {
		return err
	}
	request.Used = c.device.queue
	r, err := e.resolved(c)
	if err != nil {
		return err
	}
	if c.debug {
		c.logf("run %s", e.config.Name)
	}
	if err = e.execute(c, r); err == nil && request.Repeat != nil {
		e.describeRepeat(c, r, request.Repeat)
	}
	return err
}

// Precompile makes machine code for a typical call on dense arrays, which reports a faulty
// schedule or a missing tool early.
func (e *Executable) Precompile(options Options) (err error) {
	c := beginCall(&options, &e.config)
	defer c.end(&err)
	if e.config.UseGPU {
		if err := c.openDevice(Place{Device: AnyDevice}); err != nil {
			return err
		}
	}
	p, err := e.specialize(c, plan.Request{GPU: c.gpu()})
	if err == nil {
		_, err = p.machineCode(c)
	}
	return err
}

// Lower has the compiler make the program for a request, but makes no machine code.
func (e *Executable) Lower(options Options, request plan.Request) (err error) {
	c := beginCall(&options, &e.config)
	defer c.end(&err)
	_, err = e.specialize(c, request)
	return err
}

func (e *Executable) specialize(c *Call, request plan.Request) (*program, error) {
	var source *plan.Program
	err := c.cancellable(func(ctx context.Context) (err error) {
		source, err = e.compiler.Specialize(ctx, request)
		return err
	})
	if err != nil {
		return nil, err
	}
	known, ok := e.programs.Load(source)
	if !ok {
		known, _ = e.programs.LoadOrStore(source, newProgram(source))
	}
	return known.(*program), nil
}

func (c *Call) gpu() *plan.GPU {
	if c.device.session == nil {
		return nil
	}
	return c.device.session.GPU()
}

// admit takes the request's arguments, checks what can be told of each alone, and opens the device
// if the call needs it. It reports whether the outputs are all empty, which leaves nothing to do.
func (e *Executable) admit(c *Call, request *Request, query bool) (empty bool, err error) {
	if len(request.Args) != len(e.params) || request.Buffers != nil && len(request.Buffers) != len(e.params) {
		return false, fmt.Errorf("%s takes %d arguments, but got %d", e.config.Name, len(e.params), len(request.Args))
	}
	c.args, c.buffers = append(c.args[:0], request.Args...), append(c.buffers, request.Buffers...)
	var flags ArgFlags
	empty = true
	for i := range c.args {
		arg, param := &c.args[i], &e.params[i]
		flags |= arg.Flags
		if arg.Type != param.Type || (arg.Flags&Array != 0) != param.IsBuffer {
			return false, mismatch(param, arg)
		}
		if !param.IsBuffer {
			continue
		}
		if int(arg.Rank) != param.Rank || param.IsOutput && arg.Flags&ReadOnly != 0 {
			return false, mismatch(param, arg)
		}
		if arg.Data == 0 && !(query && arg.Flags&Unallocated != 0) && !isEmpty(arg.dims()) {
			return false, argError(param, "has no memory; bind it to an array")
		}
		if param.Alignment != 0 && arg.Data&uint64(param.Alignment-1) != 0 && !isEmpty(arg.dims()) {
			return false, fmt.Errorf("the host pointer of %s is not aligned to a %d bytes boundary; pass an aligned array, or "+
				"drop set_host_alignment", param.Name, param.Alignment)
		}
		empty = empty && (!param.IsOutput || isEmpty(arg.dims()))
	}
	if empty || flags&OnDevice == 0 && !e.config.UseGPU && len(c.buffers) == 0 {
		return empty, nil
	}
	place, onDevice, err := e.placeOfArrays(c)
	if err == nil && (onDevice || e.config.UseGPU) {
		err = c.openDevice(place)
	}
	return false, err
}

func describe(param *Param) string {
	switch {
	case param.IsOutput:
		return "Output buffer " + param.Name
	case param.IsBuffer:
		return "Input buffer " + param.Name
	}
	return "Parameter " + param.Name
}

func argError(param *Param, format string, args ...any) error {
	return fmt.Errorf("%s %w", describe(param), fmt.Errorf(format, args...))
}

func mismatch(param *Param, arg *Arg) error {
	switch isArray := arg.Flags&Array != 0; {
	case isArray && !param.IsBuffer:
		return argError(param, "must be a scalar of type %v, but got an array", param.Type)
	case !isArray && param.IsBuffer:
		return argError(param, "must be an array of %v, but got a scalar", param.Type)
	case arg.Type != param.Type && !isArray:
		return argError(param, "has type %v but the value passed in is a %v; convert it", param.Type, arg.Type)
	case arg.Type != param.Type:
		return argError(param, "has type %v but type of the buffer passed in is %v; convert the array, or change the "+
			"declared type", param.Type, arg.Type)
	case int(arg.Rank) != param.Rank:
		return argError(param, "requires a buffer of exactly %d dimensions, but the buffer passed in has %d dimensions",
			param.Rank, arg.Rank)
	}
	return argError(param, "is read-only; pass a writable array")
}

// placeOfArrays finds the arrays' device, and the stream of the first that has one.
func (e *Executable) placeOfArrays(c *Call) (place Place, onDevice bool, err error) {
	place.Device = AnyDevice
	first, managedDevice := -1, AnyDevice
	for i := range c.args {
		arg, device := &c.args[i], AnyDevice
		switch {
		case arg.Flags&Managed != 0:
			managedDevice = int(arg.Device)
		case arg.Flags&OnDevice != 0:
			device = int(arg.Device)
		case len(c.buffers) > 0 && c.buffers[i] != nil:
			device = locked(c.buffers[i], (*storage).place).Device
		}
		if arg.Flags&HasStream != 0 && !place.Inherited {
			place.Stream, place.Inherited = arg.Stream, true
		}
		onDevice = onDevice || device != AnyDevice || arg.Flags&OnDevice != 0
		switch {
		case device == AnyDevice:
		case first < 0:
			first, place.Device = i, device
		case device != place.Device:
			return place, true, argError(&e.params[i], "is on CUDA device %d, but %s is on device %d; move them to one device",
				device, e.params[first].Name, place.Device)
		}
	}
	// Managed memory goes wherever it is wanted, but its stream does not.
	if first < 0 && place.Inherited {
		place.Device = managedDevice
	}
	return place, onDevice, nil
}
