"""Writes the C and CUDA of the workloads and of some random pipelines to a folder. It needs no GPU or compiler.

Run it before and after a change that should leave behaviour alone, and compare the folders with `diff -r`.
"""

import argparse
import math
from pathlib import Path

import halgo as hl
from bench.workloads import WORKLOADS
from fuzz.cases import generate
from halgo._go.bridge import call_slow

TARGETS = {"cpu": "host", "cuda": "host-cuda"}


def dense_layout(shape):
    extents = shape[::-1]
    return [(0, extent, math.prod(extents[:d])) for d, extent in enumerate(extents)], 16


def source(pipeline, device, layouts=()):
    try:
        return call_slow("Source", pipeline, hl.Target(TARGETS[device]), layouts)
    except hl.HalideError as error:
        return f"refused: {error}\n"


def workload_source(workload, device, by_hand):
    parameters, output = workload.build(hl, device if by_hand else "none")
    shapes = dict(zip((each.name() for each in parameters), workload.shapes(device), strict=True))
    pipeline = hl.Pipeline(output)
    shapes = [shapes[each.name()] for each in pipeline._parameters().values()]
    return source(pipeline, device, [dense_layout(shape) for shape in (*shapes, workload.output_shape(device))])


def sources(seeds):
    for device in TARGETS:
        for name, workload in WORKLOADS.items():
            yield f"{name}.none.{device}", workload_source(workload, device, by_hand=False)
            if workload.has_hand_schedules:
                yield f"{name}.hand.{device}", workload_source(workload, device, by_hand=True)
        for seed in range(seeds):
            yield f"seed{seed}.{device}", source(generate(seed, device).build()[0], device)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=60, help="how many random pipelines (default: 60)")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    for name, text in sources(options.seeds):
        (options.folder / f"{name}.c").write_text(text)
