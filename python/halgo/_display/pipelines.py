"""Shows a Func or Pipeline: its stage graph, and what it is compiled to."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from halgo._calls.callpath import send_settings
from halgo._calls.target import target_text
from halgo._display.graph import stage_graph
from halgo._display.markup import Markup, folded, output, problem
from halgo._go.errors import HalideError
from halgo._go.library import go

if TYPE_CHECKING:
    from halgo._language.runnable import Runnable

Explanation = Mapping[str, Any]
"""The fields of Go's compile.Explanation."""


def pipeline_html(source: Runnable) -> str:
    send_settings()
    try:
        explanation = json.loads(go.ExplainPipeline(source._pipeline_id(), target_text(None)))
    except HalideError as error:
        return output(problem(str(error)))
    return output(stage_graph(explanation["Nodes"]), *listings(explanation, "as if for"))


def listings(explanation: Explanation, sizes_heading: str) -> list[Markup]:
    parts = [problem(explanation["Problem"])] if explanation["Problem"] else []
    remark = ""
    if explanation["IsAutomatic"]:
        device = "GPU" if explanation["OnGPU"] else "CPU"
        remark = f"automatic, {sizes_heading} an output of {explanation['Sizes'] or []} on the {device}"
    if explanation["Schedule"] or not explanation["IsAutomatic"]:
        parts.append(folded("Schedule", explanation["Schedule"] or "No directives: all is inline and serial.", remark))
    for title, field in ("Loop nest", "LoopNest"), ("Generated C", "C"), ("Generated CUDA", "CUDA"):
        if explanation[field]:
            parts.append(folded(title, explanation[field]))
    return parts
