"""Functions on arrays: tracing them, reusing a trace while it is true, tuning and profiles."""
