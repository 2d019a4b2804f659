"""Random unscheduled programs on large tensors, each built together with NumPy's answer and a bound on its error."""
