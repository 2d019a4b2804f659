package runtime

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// layoutOf describes each field that is not itself a struct, in words that Go and C share.
func layoutOf(t reflect.Type, name string, offset uintptr) (fields []string) {
	switch t.Kind() {
	case reflect.Struct:
		for field := range t.Fields() {
			if field.Name != "_" { // cgo's padding
				fields = append(fields, layoutOf(field.Type, field.Name, offset+field.Offset)...)
			}
		}
		return fields
	}
	return []string{fmt.Sprint(strings.ToLower(strings.ReplaceAll(name, "_", "")), ": ", t.Size(), " bytes at ", offset)}
}

func TestStructsHaveTheLayoutsOfTheHeader(t *testing.T) {
	for inGo, inC := range map[reflect.Type]reflect.Type{
		reflect.TypeFor[Arg](): reflect.TypeFor[cArg](),
		reflect.TypeFor[Dim](): reflect.TypeFor[cDim](),
	} {
		assert.Equal(t, layoutOf(inC, "", 0), layoutOf(inGo, "", 0))
		assert.Equal(t, inC.Size(), inGo.Size(), inGo)
	}
}
