package plan

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"halgo/internal/ir"
)

// FormatValue writes a number as Halide's print does.
func FormatValue(t ir.Type, v ir.Value) string {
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

// Message is the site's text with the values of its operands.
func (site *Site) Message(words []uint64) string {
	var text strings.Builder
	for i, piece := range site.Text {
		text.WriteString(piece)
		if i < len(words) {
			text.WriteString(FormatValue(site.Operands[i], ir.FromStored(site.Operands[i], words[i])))
		}
	}
	return text.String()
}

// Failure is the error that a FailureSite reports.
func (site *Site) Failure(words []uint64) error {
	return errors.New(strings.TrimSuffix(site.Message(words), "\n"))
}
