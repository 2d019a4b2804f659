package def

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"

	"halgo/internal/ir"
)

// What a printed schedule can count on finding again, when its pipeline is built anew.

var madeUpName = regexp.MustCompile(`(^|[^A-Za-z0-9])([fprv]|lambda_|step)\d+`)

// StableName is a name without the numbers that NameOr gives, which depend on what else a process has defined.
func StableName(name string) string { return madeUpName.ReplaceAllString(name, "$1$2") }

// Structure is a short digest of what directives refer to: a graph's Funcs, in order, with their variables, their
// stages and which others those call. What they compute is no part of it.
func Structure(funcs []*Func) string {
	digest, places := sha256.New(), map[ir.Referent]int{}
	for i, f := range funcs {
		places[f] = i + 1
		fmt.Fprintf(digest, "%q\n", ir.Map(f.Args, func(v Var) string { return StableName(v.Name) }))
		for _, s := range f.Stages {
			callees := ir.Map(surveyOf(s.Definition()...).calls, func(call *ir.Expr) int { return places[call.Ref] })
			slices.Sort(callees)
			fmt.Fprintln(digest, len(s.Domain), len(s.Variables()), slices.Compact(callees))
		}
	}
	return fmt.Sprintf("%x", digest.Sum(nil)[:4])
}
