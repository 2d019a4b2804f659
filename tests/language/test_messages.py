"""Messages and profiles name the user's own arguments, Funcs and lines, and never print an array."""

import traceback

import numpy as np
import pytest

import halgo as hl

x, y = hl.vars("x y")
HERE = r"\(.*test_messages.py:\d+\)"
repeat_edge = hl.BoundaryConditions.repeat_edge


def func(value, name="out"):
    out = hl.Func(name)
    out[x, y] = value
    return out


def message_of(work):
    with pytest.raises((hl.HalideError, TypeError, ValueError)) as caught:
        work()
    return str(caught.value)


@pytest.mark.parametrize(
    "view",
    [lambda photo: photo, repeat_edge, lambda photo: photo.in_(), lambda photo: repeat_edge(photo).in_()],
)
def test_a_colour_photograph_in_a_grey_pipeline_is_named(view):
    message = message_of(lambda: hl.jit(lambda photo: func(view(photo)[x, y]))(np.zeros((6, 8, 3), np.float32)))
    assert '"photo' in message and "(c, x, y)" in message
    assert "_im" not in message and "repeat_edge" not in message


def test_an_expression_in_a_message_has_the_users_names():
    photo = hl.ImageParam(hl.UInt(8), 2, "photo")
    message = message_of(lambda: hl.select(x > 0, photo[x, y], repeat_edge(photo)[x, y] * 0.5))
    assert "photo(x, y)" in message and "photo.boundary(x, y)" in message


def test_a_histogram_that_data_could_overrun_says_clamp():
    def histogram(raw, limit):
        r, counts = hl.RDom(raw), hl.Func("counts")
        counts[limit(hl.i32(raw[r.x, r.y]))] += 1
        return counts

    raw, traced = np.full((4, 4), 1000, np.uint16), hl.jit(histogram, shape=(1024,))
    with pytest.raises(hl.HalideError, match=rf'Func "counts" {HERE} indexes it by data.*clamp') as caught:
        traced(raw, lambda value: value)
    assert "GuardWithIf" not in str(caught.value)
    assert traced(raw, lambda value: hl.clamp(value, 0, 1023))[1000] == 16


def test_a_table_that_data_could_overrun_says_clamp():
    @hl.jit
    def tone(raw, table):
        curve = hl.Func("curve")
        curve[x] = table[x] * 2
        return func(curve[raw[x, y]])

    with pytest.raises(hl.HalideError, match=rf'buffer table .*Func "out" {HERE} indexes it by data.*clamp'):
        tone(np.zeros((4, 4), np.uint16), np.zeros(1024, np.float32))


def test_a_stencil_that_overruns_its_input_is_named():
    with pytest.raises(hl.HalideError, match=rf'boundary condition. It is read by Func "rows" {HERE}'):
        hl.jit(lambda src: func(func(src[x + 1, y], "rows")[x, y]))(np.zeros((4, 4), np.float32))


def test_a_file_that_is_no_pipeline_does_not_advise_unpickling(tmp_path):
    (tmp_path / "other.json").write_text('{"some": "other file"}')
    with pytest.raises(hl.HalideError, match="not what serialize_pipeline writes") as caught:
        hl.deserialize_pipeline(tmp_path / "other.json")
    assert "pickle." not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("secret", [np.full(9, 271828), [[271828.5] * 9]], ids=["array", "list"])
@pytest.mark.parametrize(
    "misuse",
    [
        lambda data: hl.Param(hl.Int(32), "p").set(data),
        lambda data: hl.jit(lambda: data)(),
        lambda data: hl.Buffer(hl.Int(32), [2]).__setitem__((data, x), 0),
        lambda data: hl.Buffer(hl.Int(32), [2]).set_name(data),
        lambda data: func(x).realize([2, 2], params=data if isinstance(data, list) else [data]),
        lambda data: func(x).realize([2, 2], stream=data),
        lambda data: func(x).realize([1.5, data]),
        lambda data: hl.Func().define_extern(data, [], hl.Int(32), 1),
    ],
)
def test_no_message_prints_an_array(misuse, secret):
    assert "271828" not in message_of(lambda: misuse(secret))


def test_a_profile_names_helpers_after_what_they_serve():
    src, r = hl.Buffer(np.ones((8, 8), np.float32), name="photo"), hl.RDom([(-20, 41)])
    edge = repeat_edge(src).compute_root()
    rows = func(hl.maximum(edge[x + r, y]), "rows").compute_root()
    twins = [func(rows[x, y] + i, "twin").compute_root() for i in range(2)]
    out = func(hl.sum(twins[0][x, y + r] * twins[1][x, y]))
    names = [stage.name for stage in out.profile([8, 8]).stages]
    assert names == ["photo.boundary", "rows.maximum, rows", "twin", "twin (2)", "out.sum, out"]


def test_an_automatic_schedule_keeps_the_users_names(device):
    @hl.jit
    def opening(src, radius):
        r, value = hl.RDom([(-radius, 2 * radius + 1)]), repeat_edge(src)
        for name, reduce in (("a", hl.minimum), ("b", hl.maximum)):
            value = func(reduce(func(reduce(value[x + r, y]), name + "_rows")[x, y + r]), name)
        return value

    names = [stage.name for stage in opening.profile(device.array(np.zeros((64, 64), np.uint16)), 15).stages]
    assert len(set(names)) == len(names)
    assert all(part.startswith(("src", "a", "b")) for name in names for part in name.split(", ")), names
