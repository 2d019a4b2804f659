// The library is one translation unit, which builds fastest and lets control.cpp use all the rest.
#include "calls.cpp"
#include "contexts.cpp"
#include "execute.cpp"
#include "memory.cpp"
#include "modules.cpp"
#include "nvrtc.cpp"
#include "streams.cpp"

#include "control.cpp"
