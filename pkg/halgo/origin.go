package halgo

import (
	"fmt"
	"reflect"
	goruntime "runtime"
	"strings"
)

var ownPrefix = reflect.TypeFor[Func]().PkgPath() + "."

// callerLine is the file:line of the Go code that called this package. It is empty under a binding that
// calls by reflection, whose users have lines of their own.
func callerLine() string {
	var stack [16]uintptr
	frames := goruntime.CallersFrames(stack[:goruntime.Callers(2, stack[:])])
	for more := true; more; {
		var frame goruntime.Frame
		switch frame, more = frames.Next(); {
		case strings.HasPrefix(frame.Function, "reflect."):
			return ""
		case !strings.HasPrefix(frame.Function, ownPrefix) && !strings.HasPrefix(frame.Function, "halgo/pybind."):
			return fmt.Sprint(frame.File, ":", frame.Line)
		}
	}
	return ""
}

// located puts the caller's line before an error, since Go shows it only later, with no traceback.
func located(err error) error {
	if err == nil {
		return nil
	}
	if line := callerLine(); line != "" {
		return fmt.Errorf("%s: %w", line, err)
	}
	return err
}
