"""Exprs, Vars, Params, Funcs, schedules and Pipelines, and the ways to run them."""
