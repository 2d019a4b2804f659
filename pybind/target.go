package pybind

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"halgo/pkg/halgo"
)

// A Target travels as OS,ARCH,BITS,PROCESSOR,OPTIONS rather than as its string, because Python sets
// those one at a time and only a complete Target parses. OPTIONS is the rest of the string.

func encodeTarget(t halgo.Target) string {
	rest := t
	rest.OS, rest.Arch, rest.Bits, rest.Processor = "", "", 0, ""
	options := strings.TrimPrefix(rest.String(), halgo.Target{}.String())
	return fmt.Sprintf("%s,%s,%d,%s,%s", t.OS, t.Arch, t.Bits, t.Processor, options)
}

func decodeTarget(text string) (halgo.Target, error) {
	fields := strings.Split(text, ",")
	if len(fields) != 5 {
		return halgo.Target{}, fmt.Errorf("%q is not an encoded Target", text)
	}
	t, optionsErr := halgo.ParseTarget(halgo.Target{}.String() + fields[4])
	bits, bitsErr := strconv.Atoi(fields[2])
	t.OS, t.Arch, t.Bits, t.Processor = fields[0], fields[1], bits, fields[3]
	return t, errors.Join(optionsErr, bitsErr)
}
