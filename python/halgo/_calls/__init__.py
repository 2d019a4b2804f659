"""What a call is made with: the C call path, a target, a context and its hooks."""

from halgo._go.extensions import register

register("halgo._calls.hooks", "run_built_in", "run_on_pool", "send_library_hooks")
