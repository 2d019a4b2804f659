"""What is there for Halide's sake: generators, Parameter, Argument, serialization, and the names that raise."""

from halgo._go.extensions import register

register("halgo._halide.argument", "Argument")
register("halgo._halide.autoschedule", "AutoSchedulerResults")
register("halgo._halide.parameter", "Parameter")
