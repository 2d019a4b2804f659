package runtime

import (
	"os"
	"syscall"

	"halgo/internal/ir"
	"halgo/internal/plan"
)

// report passes an event to its handler.
func (c *Call) report(site *plan.Site, words []uint64) error {
	switch {
	case c.stopped():
		return c.stopReason()
	case site.Kind == plan.FailureSite:
		return site.Failure(words)
	case site.Kind == plan.PrintSite:
		return guard("print", func() error { return c.print(site.Message(words)) })
	}
	event := &TraceEvent{Code: site.Trace, Func: site.Func, Element: site.Element, Tag: site.Tag}
	for i, t := range site.Operands {
		if value := ir.FromStored(t, words[i]); i == 0 && site.Trace <= TraceStore {
			event.Type, event.Value = t, value
		} else if site.Trace == TraceTag {
			event.Tag += " " + plan.FormatValue(t, value)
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
