"""Builds halgo's one extension library for the running Python.

    python pybind/build_extension.py [OUTPUT]      # by default, in place in python/halgo

gopy generates the bindings of the facade package. Its output is then adjusted, joined with the hand-written C in
pybind/cpython, and built as a shared library that needs only libc. `gopy build` is not used because it links libpython
and compiles with -Ofast.
"""

from __future__ import annotations

import hashlib
import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

FACADE = Path(__file__).resolve().parent
ROOT = FACADE.parent
HANDWRITTEN = FACADE / "cpython"
NAME = "native"  # gopy names the module _native
# Go's ./... patterns skip folders that start with an underscore.
GENERATED = ROOT / "build" / f"_gopy-{sysconfig.get_config_var('SOABI')}"
# gopy's output does not compile as C23, the default from gcc 15 on.
C_FLAGS = ["-O2", "-std=gnu17", f"-I{sysconfig.get_paths()['include']}", f"-I{ROOT}"]
# See cpython/reserve.c for the wrappers.
LINK_FLAGS = "-s -w -extldflags=-Wl,--wrap=mmap,--wrap=malloc,--wrap=pthread_create"

EXPORTED_FUNCTION = re.compile(r"^(//halgo:keepgil\n)?func ([A-Z]\w*)(\([^{]*)\{", re.MULTILINE)
INITIALIZER = re.compile(r"^int (halgo_init_\w+)\(PyObject \*\w+\) \{", re.MULTILINE)


def run(*command: str | Path, cwd: Path = ROOT) -> None:
    """Runs one build step, and shows its output only if it fails."""
    environment = {**os.environ, "CGO_ENABLED": "1", "CGO_CFLAGS": shlex.join(C_FLAGS)}
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise SystemExit(f"{shlex.join(map(str, command))} failed:\n{result.stdout}{result.stderr}")


def check_tools() -> None:
    if shutil.which("go") is None:
        raise SystemExit("Building halgo needs Go 1.26 or later on the PATH: see https://go.dev/dl")
    if importlib.util.find_spec("pybindgen") is None:
        raise SystemExit(f"Building halgo needs pybindgen: run `{sys.executable} -m pip install pybindgen==0.22.1`")


def find_all(pattern: re.Pattern[str], files: list[Path]) -> list[re.Match[str]]:
    return [match for file in sorted(files) for match in pattern.finditer(file.read_text(encoding="utf-8"))]


def replace(text: str, old: str, new: str) -> str:
    if old not in text:
        raise SystemExit(f"gopy's output lacks {old!r}: {Path(__file__).name} does not match this version of gopy")
    return text.replace(old, new)


def adjust_go(source: str, exports: list[re.Match[str]]) -> str:
    """Drops the link to libpython, raises HalideError, sets Go's float mode, and keeps the GIL where asked."""
    source = re.sub(r"^#cgo .*\n", "", source, flags=re.MULTILINE)
    source = replace(source, "#include <Python.h>\n", "#include <Python.h>\nextern PyObject *halgo_error;\n")
    source = replace(source, "C.PyExc_RuntimeError", "C.halgo_error")
    for export in exports:
        keeps_gil, name = export[1], export[2]
        wrapper = re.search(rf"^func pybind_{name}\(.*?^}}", source, flags=re.MULTILINE | re.DOTALL)
        if wrapper is None:
            raise SystemExit(f"gopy left out pybind.{name}: it binds only scalars, strings and bytes")
        adjusted = wrapper[0].replace("{\n", "{\n\tdefer native.UseDefaultFloatMode().Restore()\n", 1)
        source = source.replace(wrapper[0], re.sub(r".*_saved_thread.*\n", "", adjusted) if keeps_gil else adjusted)
    return replace(source, 'import "C"\n', 'import "C"\nimport "halgo/internal/native"\n')


def adjust_binding_script(script: str) -> str:
    """Frees the string that gopy returns from a function whose only result is an error."""
    return re.sub(r"add_checked_function(\(mod, '\w+', retval\('char\*'\))", r"add_checked_string_function\1", script)


def adjust_c(source: str, initializers: list[str]) -> str:
    """Makes the module's initialization call those of the hand-written files, and the language check for memory."""
    check = "extern int halgo_check_reserve(void);\n    if (halgo_check_reserve() < 0) {\n        return NULL;\n    }"
    source = replace(source, "retval = pybind_Invoke", f"{check}\n    retval = pybind_Invoke")
    calls = "".join(
        f"    extern int {name}(PyObject *);\n    if ({name}(m) < 0) {{\n        return MOD_ERROR;\n    }}\n"
        for name in initializers
    )
    return replace(source, "    return MOD_RETURN(m);", f"{calls}    return MOD_RETURN(m);")


def rewrite(file: Path, text: str) -> None:
    file.write_text(text, encoding="utf-8")


def generate_bindings() -> None:
    """Runs gopy, unless nothing that its output depends on has changed."""
    exports = find_all(EXPORTED_FUNCTION, [file for file in FACADE.glob("*.go") if not file.stem.endswith("_test")])
    initializers = [match[1] for match in find_all(INITIALIZER, list(HANDWRITTEN.glob("*.c")))]
    inputs = [Path(__file__).read_text(encoding="utf-8"), *initializers, *(export[0] for export in exports)]
    digest = hashlib.sha256("\n".join(inputs).encode()).hexdigest()
    stamp = GENERATED / "inputs.sha256"
    if stamp.exists() and stamp.read_text() == digest:
        return

    shutil.rmtree(GENERATED, ignore_errors=True)
    run("go", "tool", "gopy", "gen", f"-vm={sys.executable}", "-no-make", f"-name={NAME}", f"-output={GENERATED}",
        "./pybind")  # fmt: skip
    go_file, script, c_file = GENERATED / f"{NAME}.go", GENERATED / "build.py", GENERATED / f"{NAME}.c"
    rewrite(go_file, adjust_go(go_file.read_text(encoding="utf-8"), exports))
    run("go", "tool", "goimports", "-w", go_file)
    run("go", "tool", "cgo", "-objdir", "_cgo", "-exportheader", f"{NAME}_go.h", "--", *C_FLAGS, go_file.name,
        cwd=GENERATED)  # fmt: skip
    rewrite(script, adjust_binding_script(script.read_text(encoding="utf-8")))
    run(sys.executable, script.name, cwd=GENERATED)
    rewrite(c_file, adjust_c(c_file.read_text(encoding="utf-8"), initializers))
    rewrite(stamp, digest)


def copy_handwritten() -> None:
    for stale in GENERATED.glob("*.[ch]"):
        if stale.name not in (f"{NAME}.c", f"{NAME}_go.h"):
            stale.unlink()
    for file in HANDWRITTEN.glob("*.[ch]"):
        shutil.copy(file, GENERATED)


def build(output: Path) -> None:
    """Builds the library at output."""
    check_tools()
    generate_bindings()
    copy_handwritten()
    # Linking to one place lets Go skip an unchanged build.
    library = GENERATED / "library.so"
    run("go", "build", "-buildmode=c-shared", "-buildvcs=false", "-trimpath", f"-ldflags={LINK_FLAGS}", "-o", library,
        ".", cwd=GENERATED)  # fmt: skip
    output.parent.mkdir(parents=True, exist_ok=True)
    output.unlink(missing_ok=True)  # overwriting would crash a process that has the old one mapped
    shutil.copy(library, output)


if __name__ == "__main__":
    in_place = ROOT / "python" / "halgo" / f"_{NAME}{sysconfig.get_config_var('EXT_SUFFIX')}"
    build(Path(sys.argv[1]) if len(sys.argv) > 1 else in_place)
