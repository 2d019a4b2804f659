"""Random directives on the loops of one stage, which keep track of what is still legal."""

import itertools
from dataclasses import dataclass, replace

PARALLEL_KINDS = ("parallel", "vectorize", "gpu_blocks", "gpu_threads")


@dataclass(frozen=True)
class Loop:
    name: str
    is_rvar: bool = False
    extent: int | None = None  # if it is constant
    from_inner: bool = False  # descends from the inner loop of a split
    kind: str = "serial"


class Stage:
    """One definition of a Func, and its loops from the innermost out."""

    def __init__(self, schedule, func, index):
        self.schedule, self.rng, self.func, self.index = schedule, schedule.rng, func, index
        self.definition = func.definitions[index]
        self.name = f"{func.name}.update({index - 1})" if index else func.name
        self.loops = [Loop(name, True) for name in self.definition.rvars] + [
            Loop(name) for name in self.definition.pure
        ]
        self.is_atomic = False
        self.hosts_producers = True

    def say(self, directive, *arguments):
        self.schedule.lines.append(f"{self.name}.{directive}({', '.join(map(str, arguments))})")

    def level(self, loop):
        if self.index == len(self.func.definitions) - 1:
            return f"{self.func.name}, {loop.name}"
        return f"hl.LoopLevel({self.func.name}, {loop.name}, {self.index})"

    def _free(self, rvars=True):
        return [loop for loop in self.loops if loop.kind == "serial" and (rvars or not loop.is_rvar)]

    def _replace(self, old, *new):
        at = self.loops.index(old)
        self.loops[at : at + 1] = new

    def _tail(self, loop):
        tails = ["GuardWithIf", "GuardWithIf", "Predicate"]
        if loop.is_rvar or not (self.func.is_output and self.index):
            tails += ["Auto"] * 3
        if not (loop.is_rvar or self.func.is_output):  # the others reach past an output's buffer
            tails += ["ShiftInwards"] * (not self.index) + ["RoundUp"] * (not self.index or not loop.from_inner)
        return self.rng.choice(tails)

    def split(self, loop, factor, tail=None):
        """Returns the inner loop and the outer."""
        inner = Loop(self.schedule.fresh(loop.is_rvar), loop.is_rvar, factor if isinstance(factor, int) else None, True)
        outer = Loop(self.schedule.fresh(loop.is_rvar), loop.is_rvar, None, loop.from_inner)
        self.say("split", loop.name, outer.name, inner.name, factor, f"Tail.{tail or self._tail(loop)}")
        self._replace(loop, inner, outer)
        return inner, outer

    def mark(self, loop, kind, directive=None):
        if loop.is_rvar and kind in PARALLEL_KINDS and not self.is_atomic:
            self.say("atomic")
            self.is_atomic = True
        self.say(directive or kind, loop.name)
        self._replace(loop, replace(loop, kind=kind))

    def reorder(self, names):
        by_name = {loop.name: loop for loop in self.loops}
        self.loops = [by_name[name] for name in names]
        if len(names) > 1:
            self.say("reorder", *names)

    def move_inward(self, loop):
        self.reorder([loop.name] + [other.name for other in self.loops if other.name != loop.name])

    # ---- Changing the shape of the nest

    def _shuffle(self):
        order = self.rng.sample(self.loops, len(self.loops))
        if not self.definition.commutes:
            rvars = iter([loop for loop in self.loops if loop.is_rvar])
            order = [next(rvars) if loop.is_rvar else loop for loop in order]
        self.reorder([loop.name for loop in order])

    def _fuse(self):
        pairs = [pair for pair in itertools.pairwise(self.loops) if pair[0].is_rvar == pair[1].is_rvar]
        if pairs:
            inner, outer = self.rng.choice(pairs)
            fused = Loop(self.schedule.fresh(inner.is_rvar), inner.is_rvar, None, inner.from_inner or outer.from_inner)
            self.say("fuse", inner.name, outer.name, fused.name)
            self._replace(inner)
            self._replace(outer, fused)

    def _tile(self):
        if len(self.loops) < 2 or any(loop.is_rvar or loop.from_inner for loop in self.loops[:2]):
            return
        x, y = self.loops[:2]
        width, height = self.rng.choice([2, 4, 8]), self.rng.choice([2, 3])
        xo, yo, xi, yi = (self.schedule.fresh() for _ in range(4))
        self.say("tile", x.name, y.name, xo, yo, xi, yi, width, height, f"Tail.{self._tail(x)}")
        self.loops[:2] = Loop(xi, False, width, True), Loop(yi, False, height, True), Loop(xo), Loop(yo)

    def _rename(self):
        loop = self.rng.choice(self.loops)
        renamed = replace(loop, name=self.schedule.fresh(loop.is_rvar))
        self.say("rename", loop.name, renamed.name)
        self._replace(loop, renamed)

    def _split_any(self):
        self.split(self.rng.choice(self.loops), self.rng.choice([1, 2, 2, 3, 4, 4, 5, 8, 16, "p % 4 + 1"]))

    def reshape(self):
        steps = [self._split_any] * 4 + [self._shuffle, self._tile] * 2 + [self._fuse, self._rename]
        for step in self.rng.choices(steps, k=self.rng.choice([0, 0, 1, 1, 2, 3])):
            step()

    # ---- Choosing how the loops run

    def _may_run_in_parallel(self):
        """Updates that commute may be made atomic, unless they have several values."""
        atomic = self.definition.commutes and len(self.func.elements) == 1 and self.rng.random() < 0.4
        return self._free(rvars=atomic)

    def _vectorize(self, widths):
        if candidates := self._may_run_in_parallel():
            inner, _ = self.split(self.rng.choice(candidates[:2]), self.rng.choice(widths))
            if self.rng.random() < 0.8:
                self.move_inward(inner)
            self.mark(inner, "vectorize")

    def _unroll(self):
        if candidates := self._free():
            loop = self.rng.choice(candidates)
            self.mark(loop if (loop.extent or 99) <= 4 else self.split(loop, self.rng.choice([2, 3]))[0], "unroll")

    def _use_special_tail(self):
        """These tails cannot be combined with much else, so the stage gets only this split."""
        tails = ["ShiftInwardsAndBlend", "RoundUpAndBlend"] + ["PredicateLoads", "PredicateStores"] * (not self.index)
        inner, _ = self.split(
            self.rng.choice(self._free(rvars=False)), self.rng.choice([3, 4, 8]), self.rng.choice(tails)
        )
        self.mark(inner, self.rng.choice(["vectorize", "serial"]))
        self.hosts_producers = False

    def _add_hints(self):
        rng = self.rng
        if rng.random() < 0.08:
            self.say("partition", rng.choice(self.loops).name, f"hl.Partition.{rng.choice(['Never', 'Auto'])}")
        if rng.random() < 0.08:
            test, loop = rng.choice(["p > 3", "p % 2 == 0", "in0.dim(0).extent() > 8"]), self.loops[0]
            extra = f".unroll({loop.name}, 2, Tail.GuardWithIf)" if loop.kind == "serial" else ""
            self.schedule.lines.append(f"{self.name}.specialize({test}){extra}")

    def run_in_one_thread(self, on_gpu):
        rng = self.rng
        if self.definition.pure and not self.func.is_output and rng.random() < 0.08:
            return self._use_special_tail()
        self.reshape()
        if rng.random() < (0.2 if on_gpu else 0.55) and not (on_gpu and self.definition.rvars):
            self._vectorize([2, 4] if on_gpu else [2, 3, 4, 4, 8, 8, 16, 32])
        if rng.random() < 0.2:
            self._unroll()
        if not on_gpu and rng.random() < 0.25 and (candidates := self._may_run_in_parallel()):
            self.mark(rng.choice(candidates[-2:]), "parallel")
        self._add_hints()

    def run_on_gpu(self, inside_block):
        """Gives the stage thread loops and, unless it is inside another's block, block loops."""
        rng = self.rng
        self.reshape()
        if rng.random() < 0.2 and not self.definition.rvars:
            self._vectorize([2, 4])
        if rng.random() < 0.2:
            self._unroll()
        candidates = self._may_run_in_parallel()
        chosen = rng.sample(candidates, min(len(candidates), rng.choice([0, 1, 1, 1, 2, 2, 2, 2, 2, 3])))
        if not chosen:
            if not inside_block:
                self.say("gpu_single_thread")
            self.hosts_producers = False
            return
        sizes = [rng.choice([4, 7, 16, 32]), rng.choice([1, 2, 4]), 2]
        threads, blocks = zip(*map(self.split, chosen, sizes), strict=False)
        rest = [loop for loop in self.loops if loop not in threads + blocks]
        outermost = [rest.pop()] if rest and rest[-1].kind == "serial" and rng.random() < 0.2 else []
        self.reorder([loop.name for loop in (*rest, *threads, *blocks, *outermost)])
        for loop in threads:
            self.mark(loop, "gpu_threads", "gpu_lanes" if loop == threads[0] and loop.extent == 32 else None)
        for loop in () if inside_block else blocks:
            self.mark(loop, "gpu_blocks")
