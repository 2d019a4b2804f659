package toolchain

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// FindCompiler resolves the command line cc or, if that is empty, finds a compiler in the folders
// of path, or else takes the program zig. It starts no process.
func FindCompiler(cc, path, zig string) (*Compiler, error) {
	if path == "" {
		path = "/usr/local/bin:/usr/bin:/bin"
	}
	candidates := [][]string{{"cc"}, {"gcc"}, {"clang"}, {cmp.Or(zig, "zig"), "cc"}}
	if words := strings.Fields(cc); lookPath(cc, path) != "" {
		candidates = [][]string{{cc}} // its path may hold spaces
	} else if len(words) > 0 {
		candidates = [][]string{words}
	}
	for _, command := range candidates {
		if command[0] = lookPath(command[0], path); command[0] == "" {
			continue
		}
		// A launcher such as ccache is followed by the compiler itself.
		identity := ""
		for _, word := range command {
			identity += word + FileIdentity(lookPath(word, path)) + "\n"
		}
		return &Compiler{command, path, identity, ownFlags(command, path)}, nil
	}
	if strings.TrimSpace(cc) != "" {
		return nil, fmt.Errorf("the C compiler %q that CC names was not found; correct CC or unset it", cc)
	}
	return nil, errors.New("running on the CPU needs a C compiler, and none of cc, gcc and clang is on the PATH; " +
		`install gcc or clang, run pip install "halgo[zig]", or name a compiler in CC`)
}

// ownFlags are those that only this kind of compiler takes.
func ownFlags(command []string, path string) []string {
	isGCC := func(word string) bool {
		program, _ := filepath.EvalSymlinks(lookPath(word, path))
		return strings.Contains(filepath.Base(program), "gcc")
	}
	if runtime.GOARCH == "amd64" && slices.ContainsFunc(command, isGCC) {
		// gcc moves scalar clamps to vector registers, and stalls there on loads that are wider than its spills.
		return []string{"-mno-stv"}
	}
	return nil
}

func lookPath(name, path string) string {
	folders := filepath.SplitList(path)
	if strings.Contains(name, "/") {
		folders = []string{""}
	} else {
		folders = slices.DeleteFunc(folders, func(folder string) bool { return !filepath.IsAbs(folder) })
	}
	for _, folder := range folders {
		file, err := filepath.Abs(filepath.Join(folder, name))
		if info, statErr := os.Stat(file); err == nil && statErr == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return file
		}
	}
	return ""
}

// FileIdentity changes when the file at path, or the one it links to, is replaced.
func FileIdentity(path string) string {
	info, err := os.Stat(path)
	if err != nil {
		return ""
	}
	target, _ := filepath.EvalSymlinks(path)
	return fmt.Sprint(target, " ", info.Size(), " ", info.ModTime().UnixNano())
}
