package runtime

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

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
		return text + " = " + plan.FormatValue(ir.UInt8, e.Value)
	}
	return text + " = " + plan.FormatValue(e.Type, e.Value)
}

// DefaultTrace prints the event through the call's Print handler.
func DefaultTrace(call *Call, event *TraceEvent) error { return call.print(event.String() + "\n") }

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
