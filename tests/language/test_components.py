"""hl.connected_components."""

import os
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl
from halgo._language.oracle import interpret
from support import Tail, bind, noise, run
from support.evaluation import realized

x = hl.Var("x")


def least_nodes(count, edges):
    """By spreading the least number along the edges until nothing changes."""
    a, b = edges[((edges >= 0) & (edges < count)).all(1)].T
    least = np.arange(count)
    while (least[a] != least[b]).any():
        lesser = np.minimum(least[a], least[b])
        np.minimum.at(least, a, lesser)
        np.minimum.at(least, b, lesser)
        least = least[least]
    return least


@hl.jit(shape=lambda edges, count: (count,))
def components(edges, count):
    r = hl.RDom([(0, edges.height())])
    return hl.connected_components(count, edges[0, r], edges[1, r])


def small_graph():
    """Its components as a Func, their forest, and the expected values. Some edges leave the graph."""
    edges = noise((203, 2), low=-5, high=305)
    least = components.__wrapped__(bind(edges), 300)
    return least, *hl.Pipeline(least).funcs("forest"), least_nodes(300, edges)


def graphs(count):
    up = np.arange(count - 1)
    shuffled = np.random.default_rng(0).permutation(count)
    return {
        "sparse": noise((count // 2, 2), high=count),
        "rising chain": np.stack([up, up + 1], 1),
        "falling chain": np.stack([up + 1, up], 1)[::-1],
        "shuffled chain": np.stack([shuffled[up], shuffled[up + 1]], 1),
        "star": np.stack([np.full_like(up, count - 1), up], 1)[::-1],
    }


def test_every_kind_of_graph(device):
    count = 60_000
    for name, edges in graphs(count).items():
        out = device.array(np.zeros(count, np.int32))
        components(device.array(np.ascontiguousarray(edges, np.int32)), count, out=out)
        assert_array_equal(device.numpy(out), least_nodes(count, edges) if name == "sparse" else 0, name)


def test_work_is_in_proportion_on_a_gpu(cuda, standin):
    count = 60_000
    for name, edges in graphs(count).items():
        source, out = cuda.array(np.ascontiguousarray(edges, np.int32)), cuda.array(np.zeros(count, np.int32))
        cuda.driver.costs()
        components(source, count, out=out)
        assert count < cuda.driver.costs().work < 60 * count, name
    assert components.schedule_source(source, count).count(").gpu_tile(") >= 2


def test_tasks_share_the_edges_on_a_cpu():
    source = components.schedule_source(noise((1_000_000, 2)), 1_000_000)
    assert "update(0).parallel(" in source or len(os.sched_getaffinity(0)) == 1


def test_the_interpreter_agrees():
    least, _, want = small_graph()
    got = np.zeros(300, np.int32)
    interpret(least, [got])
    assert_array_equal(got, want)


def test_numbers_that_are_no_nodes_stand_alone():
    r, count = hl.RDom([(-3, 10)]), hl.Param(hl.Int(32), "count", 4)
    shifted = hl.Func()
    shifted[x] = hl.connected_components(count, r, r + 1)[x - 2]
    assert run(shifted, 8).tolist() == [-2, -1, 0, 0, 0, 0, 4, 5]
    for none in (0, -(2**31)):
        count.set(none)
        assert run(shifted, 8).tolist() == list(range(-2, 6))


def test_where_chooses_the_edges(device):
    @hl.jit
    def runs(values):
        r = hl.RDom([(1, values.width() - 1)])
        r.where(values[r] == values[r - 1])
        return hl.connected_components(values.width(), r, r - 1)

    out = device.array(np.zeros(7, np.int32))
    runs(device.array(np.array([5, 5, 2, 5, 5, 5, 1], np.uint8)), out=out)
    assert device.numpy(out).tolist() == [0, 0, 2, 3, 3, 3, 6]


def on_gpu(forest, unrolled):
    for i in (0, 1):
        (r,), inner = forest.rvars(i), hl.RVar()
        forest.update(i).split(r, r, inner, unrolled).unroll(inner).gpu_tile(r, hl.RVar(), hl.RVar(), 32)


def traced(least, forest):
    forest.trace_loads().trace_stores()
    least.jit_handlers().custom_trace = lambda context, event: None


def each_update(directive):
    return lambda least, forest: [directive(forest.update(i), *forest.rvars(i)) for i in (0, 1)]


SCHEDULES = {
    "inline": lambda least, forest: least.serial(least.args()[0]),
    "parallel": each_update(lambda stage, r: stage.parallel(r, 7)),
    "vectors": each_update(lambda stage, r: stage.vectorize(r, 8)),
    "atomic vectors": each_update(lambda stage, r: stage.atomic().vectorize(r, 8).parallel(r)),
    "unrolled": each_update(lambda stage, r: stage.unroll(r, 4)),
    "shifted storage": lambda least, forest: forest.vectorize(forest.args()[0], 512, Tail.ShiftInwards),
    "folded": lambda least, forest: forest.compute_at(least, least.args()[0]).fold_storage(forest.args()[0], 2),
    "traced": traced,
    "gpu": pytest.param(lambda least, forest: on_gpu(forest, 4), marks=pytest.mark.cuda),
}


@pytest.mark.parametrize("schedule", SCHEDULES.values(), ids=SCHEDULES)
def test_no_schedule_changes_the_result(schedule):
    least, forest, want = small_graph()
    schedule(least, forest)
    assert_array_equal(realized(least, 300)[0], want)


def test_the_forest_cannot_be_taken_apart():
    _, forest, _ = small_graph()
    with pytest.raises(hl.HalideError, match="inner state"):
        forest.realize([10])
    with pytest.raises(hl.HalideError, match="detach"):
        forest.detach(1)
    with pytest.raises(hl.HalideError, match="find_winners"):
        small_graph()[1].update(0).find_winners()


def test_it_is_pickled():
    least, _, want = small_graph()
    assert_array_equal(run(pickle.loads(pickle.dumps(least)), 300), want)


def test_gradients_are_refused():
    least, weights, loss = small_graph()[0], bind(np.ones(300, np.float32)), hl.Func("loss")
    r = hl.RDom([(0, 300)])
    loss[()] = hl.sum(weights[hl.clamp(least[r], 0, 299)])
    with pytest.raises(hl.HalideError, match="holds connected_components"):
        hl.propagate_adjoints(loss)


def test_bad_arguments():
    r, s, table = hl.RDom([(0, 5)]), hl.RDom([(0, 5)]), bind(noise(5))
    for arguments, message in [
        ((table[0], r, r), "may not depend on a call"),
        ((5, 1, 2), "mention 0"),
        ((5, r, s), "mention 2"),
        ((5, r, r + x), 'depend on the Var "x"'),
        ((5, r, hl.f32(r)), "has type float32"),
        ((5, hl.i64(r), r), "has type int64"),
        ((5, hl.scatter([r, r]), r), "scatter"),
    ]:
        with pytest.raises(hl.HalideError, match=message):
            hl.connected_components(*arguments)
