"""Programs with hand schedules of the kinds that Halide's users write, timed in halgo and in the `halide` package."""
