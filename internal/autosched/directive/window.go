package directive

import (
	"fmt"
	"strconv"
	"strings"

	"halgo/internal/def"
	"halgo/internal/ir"
)

// SlideWindow has the stage's windows along r share blocks, and returns the Funcs that do so.
func (c Cursor) SlideWindow(r def.Var, blocks def.WindowBlocks) []Cursor {
	call := fmt.Sprintf("slide_window(%s, [%s]", c.w.names(r), strings.Join(ir.Map(blocks.Sizes, strconv.Itoa), ", "))
	if blocks.Overlap && len(blocks.Sizes) > 0 {
		call += ", overlap=True"
	}
	receiver := c.stageName()
	names := ir.Map(blocks.Roles(), func(role string) string { return c.w.identifier(c.Func().Name + "_" + role) })
	return c.newFuncs(names, receiver, call+")", func(funcs []*def.Func) ([]*def.Func, error) {
		return c.stageIn(funcs).SlideWindow(r, blocks)
	})
}
