"""Random pipelines with random schedules, checked against the interpreter. See docs/internals/testing.md."""
