package runtime

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"syscall"

	"halgo/internal/ir"
	"halgo/internal/plan"
)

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

// DefaultPrint writes to standard output.
func DefaultPrint(_ *Call, message string) error {
	_, err := os.Stdout.WriteString(message)
	return err
}
