"""What Buffers, Funcs and profiles show."""

import base64
import itertools
import random
import re
from html.parser import HTMLParser

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl
from halgo._display.layout import Layers
from support.calling import mirrored, ramp, x, xi, y, yi

iio = pytest.importorskip("imageio.v3")

RGB = np.random.default_rng(0).integers(0, 256, (6, 9, 3), np.uint8)
MAGENTA = [255, 0, 255]


class Page(HTMLParser):
    """The elements of some HTML, each as its tag, attributes and own text."""

    def __init__(self, markup):
        super().__init__()
        self.elements, self.open = [], []
        self.feed(markup)
        assert not self.open

    def handle_starttag(self, tag, attributes):
        self.elements.append({**dict(attributes), "tag": tag, "text": ""})
        if tag != "img":
            self.open.append(self.elements[-1])

    def handle_endtag(self, tag):
        assert self.open.pop()["tag"] == tag

    def handle_data(self, data):
        self.open[-1]["text"] += data

    def texts(self, tag):
        return [element["text"].strip() for element in self.elements if element["tag"] == tag]

    def nodes(self):
        return dict(zip(self.texts("text")[::2], self.texts("text")[1::2], strict=True))

    def listings(self):
        titles = [title for title in self.texts("summary") if title != "Stage graph"]
        return dict(zip(titles, self.texts("pre"), strict=True))


def shown(array):
    bundle = (array if isinstance(array, hl.Buffer) else hl.Buffer(array))._repr_mimebundle_()
    [image] = [element for element in Page(bundle["text/html"]).elements if element["tag"] == "img"]
    assert image["src"].endswith(bundle["image/png"])
    return iio.imread(base64.b64decode(bundle["image/png"])), image["alt"]


@pytest.mark.parametrize(
    ("array", "pixels"),
    [
        (RGB, RGB),
        (np.moveaxis(RGB, 2, 0).copy(), RGB),
        (RGB[::-1, ::2], RGB[::-1, ::2]),
        (RGB[..., 1], RGB[..., 1]),
        (RGB[..., :1], RGB[..., 0]),
        (RGB[..., :2], RGB * np.uint8([1, 1, 0])),
        (RGB[..., [0, 1, 2, 0]], RGB[..., [0, 1, 2, 0]]),
        (RGB / np.float32(255), RGB),
        (RGB > 99, (RGB > 99) * 255),
        (np.int16([[-10, 0, 41]]), [[0, 50, 255]]),
        (np.float64([[-1.7e308, 1.7e308]]), [[0, 255]]),
        (np.full((1, 2), 7.0), [[0, 0]]),
        (np.float16([[np.nan, 1, np.inf]]), [[MAGENTA, [255] * 3, MAGENTA]]),
        (np.float32([[np.nan]]), [[MAGENTA]]),
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_buffer_shows_its_pixels(array, pixels):
    assert_array_equal(shown(array)[0], pixels)


def test_a_buffer_on_the_device_is_shown(cuda):
    assert_array_equal(shown(cuda.array(RGB))[0], RGB)


def test_bfloat16_is_shown_by_value():
    buffer = hl.Buffer(hl.BFloat(16), [2, 1])
    buffer[0, 0] = -3.0
    assert shown(buffer)[1] == "bfloat16 [2, 1], -3 to 0 as black to white"


def test_a_large_image_is_sampled():
    pixels, caption = shown(np.broadcast_to(np.uint8(5), (30_000, 60_000)))
    assert max(pixels.shape) <= 1024 and "one pixel in 59" in caption


def test_what_is_no_image_shows_as_text():
    buffers = [hl.Buffer(np.zeros(shape)) for shape in [(), (5,), (0, 5), (5, 5, 5), (3, 3, 3, 3)]]
    for buffer in [*buffers, hl.Buffer(), hl.Buffer.make_bounds_query(hl.UInt(8), [5, 5])]:
        assert buffer._repr_mimebundle_() == {}
    assert hl.Func()._repr_html_() is None and hl.Pipeline()._repr_html_() is None


def stencil(name="rows"):
    src, twice, rows, out = hl.ImageParam(hl.Float(32), 2, "src"), hl.Func("twice"), hl.Func(name), hl.Func("out")
    twice[x, y] = src[x, y] * 2
    rows[x, y] = twice[x, y] + twice[x + 1, y]
    out[x, y] = rows[x, y] + rows[x, y + 1]
    return src, rows, out


def test_a_hand_schedule_is_shown_as_written(capsys):
    _, rows, out = stencil()
    rows.store_root().compute_at(out, y).vectorize(x, 8)
    out.tile(x, y, xi, yi, 8, 4, hl.TailStrategy.GuardWithIf).unroll(yi)
    page = Page(hl.Pipeline(out)._repr_html_())
    assert page.nodes() == {
        "src": "float32, input",
        "twice": "float32, inline",
        "rows": "float32, at out.y",
        "out": "float32, output",
    }
    first, second = page.listings()["Schedule"].splitlines()
    assert re.fullmatch(r"rows.compute_at\(out, y\).store_root\(\).split\(x, x, (\S+), 8\).vectorize\(\1\)", first)
    tail = "TailStrategy.GuardWithIf"
    assert second == f"out.split(x, x, xi, 8, {tail}).split(y, y, yi, 4, {tail}).reorder(xi, yi, x, y).unroll(yi)"
    out.print_loop_nest()
    assert page.listings()["Loop nest"] == capsys.readouterr().out.strip()
    assert "halgo_kernel_0" in page.listings()["Generated C"]
    assert f"defined at {__file__}:" in page.texts("title")[-1]


def test_the_automatic_schedule_is_that_of_the_estimates():
    src, _, out = stencil()
    src.set_estimates([(0, 257), (0, 129)])
    listings = Page(out.set_estimates([(0, 256), (0, 128)])._repr_html_()).listings()
    assert listings["Schedule"] == out.schedule_source([256, 128], params={src: ramp(129, 257)}).strip()
    assert "vectorized" in listings["Loop nest"]


def test_a_gpu_schedule_shows_cuda():
    listings = Page(mirrored(on_gpu=True).out._repr_html_()).listings()
    assert "__global__" in listings["Generated CUDA"] and "Generated C" not in listings


def test_showing_a_func_leaves_it_open_to_updates_and_directives():
    f = hl.Func("f")
    f[x] = x
    assert Page(f._repr_html_()).nodes() == {"f": "int32, output"}
    f[x] += 1
    f.update().parallel(x)
    page = Page(f._repr_html_())
    assert page.nodes() == {"f": "int32 +1, output"} and page.listings()["Schedule"] == "f.update(0).parallel(x)"
    assert_array_equal(f.realize([3]), [1, 2, 3])


def test_a_faulty_schedule_is_shown_with_its_graph():
    _, rows, out = stencil()
    rows.compute_at(out, xi)
    page = Page(out._repr_html_())
    assert "rows" in page.nodes() and any("invalid location" in text for text in page.texts("div"))


def test_names_are_only_ever_text():
    name = "</pre></title></svg><script>\"'&amp;"
    src, rows, out = stencil(name)
    rows.compute_root()
    profile = out.profile([8, 8], params={src: ramp(9, 9)})
    image = hl.Buffer(RGB, name=name)._repr_mimebundle_()["text/html"]
    pages = out._repr_html_(), profile._repr_html_(), image, hl.Pipeline(hl.Func(name))._repr_html_()
    for page in map(Page, pages):
        assert not page.texts("script")
        assert any("</title></svg><script>" in element["text"] for element in page.elements)


def test_a_profiles_bars_follow_its_times():
    profile = mirrored().call.profile(ramp(64, 64), 2, ramp(64, 64))
    page, seconds = Page(profile._repr_html_()), np.array([stage.seconds for stage in profile.stages])
    bars = [float(each["width"]) for each in page.elements if each["tag"] == "rect" and each["height"] == "12"]
    bounds = np.minimum([max(stage.limits.values()) for stage in profile.stages], seconds)
    assert bars == pytest.approx(200 * np.stack([seconds, bounds], 1).ravel() / seconds.max(), abs=1)
    assert page.texts("td")[11::13] == [stage.bound for stage in profile.stages]
    assert page.texts("td")[::13] == ["scaled", "out"] and "parallel y" in page.listings()["Loop nest"]


@pytest.mark.parametrize("seed", range(20))
def test_a_layout_has_every_edge_and_no_overlap(seed):
    rng = random.Random(seed)
    producers = [rng.sample(range(node), min(node, rng.randrange(4))) for node in range(rng.randrange(1, 25))]
    layers = Layers(producers)
    drawn = {(start.node, end.node) for start, end in layers.edges if not layers.is_lane(end)}
    assert drawn == {(producer, node) for node, each in enumerate(producers) for producer in each}
    assert all(end.layer == start.layer + 1 for start, end in layers.edges)
    offsets = layers.offsets(50, 10)
    for layer in layers.layers:
        spans = sorted((offsets[place], 5 if layers.is_lane(place) else 25) for place in layer)
        for (first, reach), (second, other_reach) in itertools.pairwise([(0, 0), *spans]):
            assert second - first >= reach + other_reach - 1e-6
