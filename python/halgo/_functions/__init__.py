"""Functions on arrays: tracing them, reusing a trace while it is true, tuning and profiles."""

from halgo._go.extensions import register

register("halgo._functions.profiles", "profile")
register("halgo.dask._apply", "apply_to_chunks")
register("halgo._functions.tuning", "schedule_source")
