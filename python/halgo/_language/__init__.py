"""Exprs, Vars, Params, Funcs, schedules and Pipelines, and the ways to run them."""

from halgo._go.extensions import register

register("halgo._language.param", "index_buffer")
