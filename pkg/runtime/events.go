package runtime

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"halgo/internal/ir"
	"halgo/internal/plan"
)

// TraceCode is the kind of a trace event, numbered as in Halide.
type TraceCode = plan.TraceCode

// The kinds of trace event.
const (
	TraceLoad             = plan.TraceLoad
	TraceStore            = plan.TraceStore
	TraceBeginRealization = plan.TraceBeginRealization
	TraceEndRealization   = plan.TraceEndRealization
	TraceProduce          = plan.TraceProduce
	TraceEndProduce       = plan.TraceEndProduce
	TraceConsume          = plan.TraceConsume
	TraceEndConsume       = plan.TraceEndConsume
	TraceBeginPipeline    = plan.TraceBeginPipeline
	TraceEndPipeline      = plan.TraceEndPipeline
	TraceTag              = plan.TraceTag
)

var traceNames = [...]string{
	TraceLoad: "Load", TraceStore: "Store", TraceTag: "Tag",
	TraceBeginRealization: "Begin realization", TraceEndRealization: "End realization",
	TraceProduce: "Produce", TraceEndProduce: "End produce",
	TraceConsume: "Consume", TraceEndConsume: "End consume",
	TraceBeginPipeline: "Begin pipeline", TraceEndPipeline: "End pipeline",
}

// TraceEvent is one event of a traced Func.
type TraceEvent struct {
	Code TraceCode
	// ID counts a call's events from 1. The parent of an ending is its beginning; that of any
	// other event is the innermost beginning still open for its Func, or else the pipeline's.
	ID, ParentID int
	Func         string
	Element      int // of a tuple
	// Coordinates are those of a load or store. For other events they hold a minimum and an
	// extent for each dimension.
	Coordinates []int
	Type        Type     // of a load or store
	Value       ir.Value // likewise
	Tag         string
}

func (e *TraceEvent) String() string {
	text := fmt.Sprintf("%s %s.%d(%s)", traceNames[e.Code], e.Func, e.Element,
		strings.Join(ir.Map(e.Coordinates, strconv.Itoa), ", "))
	switch {
	case e.Code == TraceTag:
		return text + ` tag = "` + e.Tag + `"`
	case e.Code > TraceStore:
		return text
	case e.Type.IsBool():
		return text + " = " + formatValue(ir.UInt8, e.Value)
	}
	return text + " = " + formatValue(e.Type, e.Value)
}

// formatValue writes a number as Halide's print does.
func formatValue(t Type, v ir.Value) string {
	switch x := v.Float(); {
	case t.IsBool():
		return strconv.FormatBool(v != 0)
	case t.IsInt():
		return strconv.FormatInt(v.Int(), 10)
	case t.IsUInt():
		return strconv.FormatUint(uint64(v), 10)
	case !t.IsFloat():
		return fmt.Sprintf("%#x", uint64(v))
	case math.IsNaN(x):
		return "nan"
	case math.IsInf(x, 1):
		return "inf"
	case math.IsInf(x, -1):
		return "-inf"
	case t == ir.Float64:
		return strconv.FormatFloat(x, 'e', 6, 64)
	}
	return strconv.FormatFloat(v.Float(), 'f', 6, 64)
}

func siteMessage(site *plan.Site, words []uint64) string {
	var text strings.Builder
	for i, piece := range site.Text {
		text.WriteString(piece)
		if i < len(words) {
			text.WriteString(formatValue(site.Operands[i], ir.FromStored(site.Operands[i], words[i])))
		}
	}
	return text.String()
}

func siteFailure(site *plan.Site, words []uint64) error {
	return errors.New(strings.TrimSuffix(siteMessage(site, words), "\n"))
}

// report passes an event to its handler.
func (c *Call) report(site *plan.Site, words []uint64) error {
	switch {
	case c.stopped():
		return c.stopReason()
	case site.Kind == plan.FailureSite:
		return siteFailure(site, words)
	case site.Kind == plan.PrintSite:
		return guard("print", func() error { return c.print(siteMessage(site, words)) })
	}
	event := &TraceEvent{Code: site.Trace, Func: site.Func, Element: site.Element, Tag: site.Tag}
	for i, t := range site.Operands {
		if value := ir.FromStored(t, words[i]); i == 0 && site.Trace <= TraceStore {
			event.Type, event.Value = t, value
		} else if site.Trace == TraceTag {
			event.Tag += " " + formatValue(t, value)
		} else {
			event.Coordinates = append(event.Coordinates, int(value.Int()))
		}
	}
	thread := syscall.Gettid()
	c.mutex.Lock()
	c.tracer.number(event, thread)
	c.mutex.Unlock()
	trace := c.handlers.Trace
	if trace == nil {
		trace = DefaultTrace
	}
	return guard("trace", func() error { return trace(c, event) })
}

func (c *Call) print(message string) error {
	if c == nil || c.handlers.Print == nil {
		return DefaultPrint(c, message)
	}
	return c.handlers.Print(c, message)
}

// tracer gives events their IDs and parents.
type tracer struct {
	lastID, pipeline int
	open             []openEvent // oldest first
}

type openEvent struct {
	id, thread int
	function   string
}

func (t *tracer) number(event *TraceEvent, thread int) {
	t.lastID++
	event.ID, event.ParentID = t.lastID, t.pipeline
	// Each iteration of a parallel loop may have its own realization, so this thread's comes first.
	parent := -1
	for i, open := range t.open {
		if open.function == event.Func && (parent < 0 || open.thread == thread || t.open[parent].thread != thread) {
			parent = i
		}
	}
	// A new realization is no part of those on other threads.
	if parent >= 0 && event.Code != TraceBeginRealization {
		event.ParentID = t.open[parent].id
	}
	switch event.Code {
	case TraceBeginPipeline:
		t.pipeline = event.ID
	case TraceBeginRealization, TraceProduce, TraceConsume:
		t.open = append(t.open, openEvent{event.ID, thread, event.Func})
	case TraceEndRealization, TraceEndProduce, TraceEndConsume:
		if parent >= 0 {
			t.open = slices.Delete(t.open, parent, parent+1)
		}
	}
}
