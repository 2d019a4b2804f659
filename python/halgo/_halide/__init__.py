"""What is there for Halide's sake: generators, Parameter, Argument, serialization, and the names that raise."""
