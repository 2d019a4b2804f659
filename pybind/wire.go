package pybind

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"halgo/pkg/halgo"
)

// The arguments and results of Invoke travel as one string of space-separated tokens. The first
// letter of a token says what the rest is:
//
//	n        nothing                  s HEX   a string             t CODE:BITS  a Type
//	b 0|1    a bool                   y HEX   bytes                k NAME       a constant, such as Partition.Never
//	i, f     an integer, a float      v HEX   a Var's name         g FIELDS     a Target
//	[ ... ]  a slice, or the fields of a struct                    ! T|V|I HEX  one of Python's own exceptions
//
// An upper-case letter precedes the ID of an object; handleKind and graphKind list them.

// handleKind gives the letter of an object of the language, or 0, and whether it has an identity.
func handleKind(object any) (letter byte, hasIdentity bool) {
	switch object.(type) {
	case halgo.Expr:
		return 'E', false
	case halgo.RVar:
		return 'R', false
	case halgo.Stage:
		return 'S', false
	case halgo.LoopLevel:
		return 'L', false
	case halgo.RDom:
		return 'D', true
	case halgo.Func:
		return 'F', true
	case halgo.Param:
		return 'P', true
	case halgo.ImageParam:
		return 'I', true
	case *halgo.Pipeline:
		return 'Q', true
	}
	return 0, false
}

// decode parses tokens into Go values, with []any for lists.
func decode(tokens string) ([]any, error) {
	var values []any
	var enclosing [][]any
	for token := range strings.FieldsSeq(tokens) {
		switch last := len(enclosing) - 1; {
		case token == "[":
			enclosing, values = append(enclosing, values), []any{}
		case token == "]" && last >= 0:
			enclosing, values = enclosing[:last], append(enclosing[last], values)
		default:
			value, err := decodeToken(token[0], token[1:])
			if err != nil {
				return nil, err
			}
			values = append(values, value)
		}
	}
	if len(enclosing) > 0 {
		return nil, errors.New("a list of arguments is not closed")
	}
	return values, nil
}

func decodeToken(letter byte, text string) (any, error) {
	switch letter {
	case 'n':
		return nil, nil
	case 'b':
		return text == "1", nil
	case 'i':
		return decodeInteger(text)
	case 'f':
		return strconv.ParseFloat(text, 64)
	case 't':
		var t halgo.Type
		_, err := fmt.Sscanf(text, "%d:%d", &t.Code, &t.Bits)
		return t, err
	case 'k':
		if value, ok := constants[text]; ok {
			return value, nil
		}
		return nil, fmt.Errorf("halgo does not support %s", text)
	case 'g':
		return decodeTarget(text)
	case 's', 'y', 'v':
		return decodeText(letter, text)
	}
	id, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return nil, err
	}
	return lookup[any](id)
}

func decodeInteger(text string) (any, error) {
	if signed, err := strconv.Atoi(text); err == nil {
		return signed, nil
	}
	if unsigned, err := strconv.ParseUint(text, 10, 64); err == nil {
		return unsigned, nil
	}
	return nil, fmt.Errorf("the integer %s does not fit 64 bits: write it as a float", text)
}

func decodeText(letter byte, text string) (any, error) {
	data, err := hex.DecodeString(text)
	switch {
	case err != nil || letter == 'y':
		return data, err
	case letter == 'v':
		return halgo.NewVar(string(data)), nil
	}
	return string(data), nil
}

// encode appends the tokens of a result. It fails with the error that the result carries, if any.
func encode(tokens []byte, value any) ([]byte, error) {
	value = graphResult(value)
	if letter := graphKind(value); letter != 0 {
		return fmt.Appendf(tokens, "%c%d ", letter, newHandle(value)), nil
	}
	if e, isExpr := value.(halgo.Expr); isExpr && !e.Defined() {
		return append(tokens, "E0 "...), e.Err()
	}
	if letter, hasIdentity := handleKind(value); letter != 0 {
		if err := takeErr(value); err != nil {
			return nil, err
		}
		register := newHandle
		if hasIdentity {
			register = sharedHandle
		}
		return append(strconv.AppendInt(append(tokens, letter), register(value), 10), ' '), nil
	}
	switch value := value.(type) {
	case nil:
		return append(tokens, "n "...), nil
	case bool:
		if value {
			return append(tokens, "b1 "...), nil
		}
		return append(tokens, "b0 "...), nil
	case int, int64, uintptr:
		return fmt.Appendf(tokens, "i%d ", value), nil
	case string:
		return fmt.Appendf(tokens, "s%x ", value), nil
	case []byte:
		return fmt.Appendf(tokens, "y%x ", value), nil
	case halgo.Var:
		return fmt.Appendf(tokens, "v%x ", value.Name()), nil
	case halgo.Target:
		return fmt.Appendf(tokens, "g%s ", encodeTarget(value)), nil
	case halgo.Type:
		return fmt.Appendf(tokens, "t%d:%d ", value.Code, value.Bits), nil
	}
	return encodeList(tokens, reflect.ValueOf(value))
}

func encodeList(tokens []byte, list reflect.Value) ([]byte, error) {
	length, element := list.Len, list.Index
	if list.Kind() == reflect.Struct {
		length, element = list.NumField, list.Field
	}
	tokens = append(tokens, "[ "...)
	for i := range length() {
		var err error
		if tokens, err = encode(tokens, element(i).Interface()); err != nil {
			return nil, err
		}
	}
	return append(tokens, "] "...), nil
}

// takeErr collects the error that an object of the language has kept, so that Python raises it once.
func takeErr(object any) error {
	switch object := object.(type) {
	case halgo.Dimension:
		return object.Image.TakeErr()
	case interface{ TakeErr() error }:
		return object.TakeErr()
	}
	return nil
}

// jsonText carries a report whose fields Python reads by name.
func jsonText(value any) (string, error) {
	text, err := json.Marshal(value)
	return string(text), err
}
