#!/bin/sh
# Builds the stand-in driver under build/, unless it is up to date, and prints the library's path.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
version=$( (cat "$0" "$here"/src/*; g++ --version; echo "$here") | sha256sum | cut -c1-16)
folder=$(cd "$here/../.." && pwd)/build/standin/$version
library=$folder/libstandin.so
mkdir -p "$folder/kernels"
exec 9>"$folder/lock"
flock 9

if [ ! -e "$library" ]; then
    # The sanitizers' hooks are the stand-in's own, so none of their libraries is linked.
    cat >"$folder/kernel.flags" <<FLAGS
-std=c++17 -Og -w -pipe -shared -fPIC -fwrapv -fno-strict-aliasing -ffp-contract=off -fno-math-errno
-fno-exceptions -fno-rtti -fno-threadsafe-statics -fno-stack-protector -fvisibility=hidden
-fsanitize=kernel-address,alignment,bounds,integer-divide-by-zero
--param asan-instrumentation-with-call-threshold=0 --param asan-stack=0 --param asan-globals=0
-include "$here/src/device.h" -nodefaultlibs -Wl,-z,defs,--no-as-needed "$library" -lm -lc -lgcc
FLAGS
    poison_locals=-ftrivial-auto-var-init=pattern
    if g++ $poison_locals -fsyntax-only -x c++ /dev/null 2>/dev/null; then
        echo $poison_locals >>"$folder/kernel.flags"
    fi
    g++ -std=c++17 -O1 -Wall -Wextra -shared -fPIC -fcf-protection=none -fvisibility=hidden -pthread \
        -Wl,-Bsymbolic "$here/src/standin.cpp" -ldl -o "$library.new"
    mv "$library.new" "$library"
fi

if [ ! -e "$folder/real-nvrtc.so" ]; then
    find_nvrtc='from cuda.pathfinder import load_nvidia_dynamic_lib as load; print(load("nvrtc").abs_path)'
    if nvrtc=$("${PYTHON:-python3}" -c "$find_nvrtc" 2>/dev/null); then
        ln -sf "$nvrtc" "$folder/real-nvrtc.so"
    fi
fi
echo "$library"
