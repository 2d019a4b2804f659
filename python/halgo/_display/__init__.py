"""What notebooks show. Nothing here is imported until something is shown, and none of it needs IPython."""

from halgo._go.extensions import register

register("halgo._display.images", "buffer_bundle")
register("halgo._display.pipelines", "pipeline_html")
register("halgo._display.profiles", "profile_html", "profile_text")
register("halgo._display.tracebacks", "traceback_lines")
