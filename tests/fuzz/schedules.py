"""Random legal schedules: where each Func is computed and stored. Consumers are placed before their producers."""

import itertools
from dataclasses import dataclass, replace

from .algorithms import Definition, Func
from .loops import PARALLEL_KINDS, Loop, Stage

MAX_REDUNDANCY = 150  # how often a value may be recomputed, which keeps a case quick


@dataclass(frozen=True)
class Site:
    stage: Stage
    loop: Loop

    def __str__(self):
        return self.stage.level(self.loop)


@dataclass(frozen=True)
class Use:
    sites: tuple[Site, ...]  # the loops around an access, from the outermost in
    count: int


def _kinds(sites):
    return [site.loop.kind for site in sites]


def _may_host(sites):
    """Whether a Func may be computed inside the last of these loops."""
    kinds = _kinds(sites)
    if "vectorize" in kinds or not all(site.stage.hosts_producers for site in sites):
        return False
    stage = sites[-1].stage
    inside = [loop.kind for loop in stage.loops[: stage.loops.index(sites[-1].loop)]]
    if "gpu_threads" in kinds:
        return "gpu_threads" not in inside
    return "gpu_blocks" not in kinds or "gpu_blocks" not in inside


class Schedule:
    def __init__(self, rng, algorithm, on_gpu):
        self.rng, self.on_gpu, self.lines = rng, on_gpu, []
        self.may_be_refused = False  # a directive's legality depends on what only the compiler knows
        self._names = itertools.count()
        self.funcs = list(algorithm.funcs)
        self.uses = {}
        self.fused = []
        self.wrapper_users = set()  # rfactor would move their calls to another Func
        for func in algorithm.funcs:
            self._wrap(func)
        for func in list(self.funcs):
            self._factor(func)
        self._fuse_a_pair()
        for func in reversed(self.funcs):
            self._place(func)

    def fresh(self, is_rvar=False):
        return f"{'rv' if is_rvar else 'v'}{next(self._names)}"

    # ---- Directives that add Funcs

    def _wrap(self, func):
        users = [user for user in self.funcs if any(func in d.reads for d in user.definitions)]
        users = [user for user in users if not user.definitions[0].has_inline_reduction]
        if not users or self.rng.random() > 0.1:
            return
        user, name = self.rng.choice(users), f"{func.name}_copy"
        self.wrapper_users.add(user)
        # A clone does not read the wrappers that were made for its original.
        clone = len(func.definitions) == 1 and self.rng.random() < 0.4 and func not in self.wrapper_users
        self.lines.append(f"{name} = {func.name}.{'clone_in' if clone else 'in_'}({user.name})")
        reads = list(func.definitions[0].reads) if clone else [func]
        wrapper = Func(name, func.args, func.elements, [Definition(func.args, reads=reads)])
        for definition in user.definitions:
            definition.reads = [wrapper if read is func else read for read in definition.reads]
        self.funcs.insert(self.funcs.index(func) + 1, wrapper)

    def _factor(self, func):
        update = func.definitions[-1]
        if not update.commutes or func in self.wrapper_users or self.rng.random() > 0.3:
            return
        stage, name, var = Stage(self, func, len(func.definitions) - 1), f"{func.name}_part", self.fresh()
        if self.rng.random() < 0.6:
            stage.split(stage.loops[0], self.rng.choice([2, 3, 4]))
        rvars = [loop.name for loop in stage.loops if loop.is_rvar]
        kept = rvars.pop(self.rng.randrange(len(rvars)))
        self.lines.append(f"{name} = {stage.name}.rfactor({kept}, {var})")
        partial = replace(update, pure=[*update.pure, var], rvars=rvars)
        merge = Definition(func.args, [kept], update.iterations, commutes=True)
        part = Func(name, [*func.args, var], func.elements, [Definition([*func.args, var]), partial])
        merge.reads.append(part)
        func.definitions[-1] = merge
        self.funcs.insert(self.funcs.index(func), part)
        for changed in (Stage(self, part, 1), Stage(self, func, stage.index)):
            changed.reorder([loop.name for loop in changed.loops])

    def _depends_on(self, func, other):
        return any(read is other or self._depends_on(read, other) for d in func.definitions for read in set(d.reads))

    def _fuse_a_pair(self):
        simple = [func for func in self.funcs if len(func.definitions) == 1]
        pairs = [
            (a, b) for a, b in itertools.combinations(simple, 2) if a.args == b.args and not self._depends_on(b, a)
        ]
        if pairs and not self.on_gpu and self.rng.random() < 0.25:
            first, second = self.fused = self.rng.choice(pairs)
            self.lines.append(f"{second.name}.compute_with({first.name}, {self.rng.choice(first.args)})")
            self.may_be_refused = True

    # ---- Placing

    def _record_reads(self, definition, sites, count):
        for read in definition.reads:
            self.uses.setdefault(read, []).append(Use(tuple(sites), count * definition.iterations))

    def _place(self, func):
        rng, uses = self.rng, self.uses.get(func, [])
        if not uses and not func.is_output:
            return  # a clone has taken its place
        if func in self.fused:
            self.lines.append(f"{func.name}.compute_root()")
            return self._record_reads(func.definitions[0], (), 1)
        count = sum(use.count for use in uses)
        shared = [
            column[0]
            for column in itertools.takewhile(
                lambda c: len(set(c)) == 1, zip(*(use.sites for use in uses), strict=False)
            )
        ]
        nests = [shared[:depth] for depth in range(1, len(shared) + 1) if _may_host(shared[:depth])]
        affordable = not func.is_output and count * max(d.iterations for d in func.definitions) <= MAX_REDUNDANCY

        if affordable and rng.random() < (0.3 if len(func.definitions) == 1 else 0.1):
            for use, definition in itertools.product(uses, func.definitions):  # left inline
                self._record_reads(definition, use.sites, use.count)
            return
        around = rng.choice(nests) if affordable and nests and rng.random() < 0.75 else []
        if not func.is_output:
            self.lines.append(f"{func.name}.compute_at({around[-1]})" if around else f"{func.name}.compute_root()")
            self._store(func, around)
        kinds = _kinds(around)
        in_kernel = "gpu_blocks" in kinds
        launches = self.on_gpu and not in_kernel and not set(kinds) & set(PARALLEL_KINDS) and rng.random() < 0.85
        for index, definition in enumerate(func.definitions):
            stage = Stage(self, func, index)
            if (in_kernel and "gpu_threads" not in kinds) or (launches and rng.random() < 0.95):
                stage.run_on_gpu(inside_block=in_kernel)
            else:
                stage.run_in_one_thread(on_gpu=in_kernel)
            sites = [*around, *(Site(stage, loop) for loop in reversed(stage.loops))]
            self._record_reads(definition, sites, count if around else 1)

    def _outer_level(self, sites):
        """A random prefix of the loops that leaves out none that runs in parallel."""
        parallel = [depth for depth, kind in enumerate(_kinds(sites), 1) if kind in PARALLEL_KINDS]
        return sites[: self.rng.randint(max(parallel, default=0), len(sites))]

    def _store(self, func, around):
        rng, name, var = self.rng, func.name, self.rng.choice(func.args)
        stored = self._outer_level(around) if rng.random() < 0.5 else around
        if len(stored) < len(around):
            self.lines.append(f"{name}.store_at({stored[-1]})" if stored else f"{name}.store_root()")
            if rng.random() < 0.15:
                self.lines.append(f"{name}.fold_storage({var}, {rng.choice([4, 8, 16, 32])})")
                self.may_be_refused = True
        hoisted = self._outer_level(stored)
        if len(hoisted) < len(stored) and rng.random() < 0.25:
            self.lines.append(f"{name}.hoist_storage({hoisted[-1]})" if hoisted else f"{name}.hoist_storage_root()")
        options = [
            f"align_storage({var}, {rng.choice([2, 4, 16])})",
            f"align_bounds({var}, {rng.choice([2, 4])}, {rng.choice([0, 1])})",
            f"align_extent({var}, {rng.choice([2, 8])})",
        ]
        if len(func.args) > 1:
            options += [f"reorder_storage({', '.join(rng.sample(func.args, len(func.args)))})"] * 2
        if not self.on_gpu:
            options.append(f"store_in(hl.MemoryType.{rng.choice(['Heap', 'Stack'])})")
        if not around:
            options += ["async_()"]
        self.lines += [f"{name}.{option}" for option in rng.sample(options, rng.choice([0, 0, 0, 1, 1, 2]))]
        if rng.random() < 0.04:
            risky = [f"bound({var}, -24, 96)", f"bound_extent({var}, 48)", f"bound_storage({var}, 64)", "memoize()"]
            self.lines.append(f"{name}.{rng.choice(risky)}")
            self.may_be_refused = True
