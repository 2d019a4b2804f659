// Repeats a call that was one kernel launch, without entering Go, which would add a fifth to its cost.
// pkg/runtime/repeat.go says when that is right.
#ifndef HALGO_REPEAT_H
#define HALGO_REPEAT_H

#include "invocation.h"

#pragma GCC visibility push(hidden)

// Taken before entering Go, and handed to remember_call.
long repeat_epoch(void);

// Keeps a request that has just succeeded, and which asked Go for a halgo_repeat.
void remember_call(signature *signature, const halgo_request *request, long epoch);

// Returns 1 after launching, 0 if the request is not like the last one remembered, or -1 after raising an exception.
int repeat_call(signature *signature, halgo_request *request);

#pragma GCC visibility pop

#endif
