"""The language's enumerations, with Halide's names and numbers."""

from __future__ import annotations

import enum
from typing import TYPE_CHECKING

__all__ = [
    "ArgInfoDirection",
    "ArgInfoKind",
    "ArgumentKind",
    "DeviceAPI",
    "LinkageType",
    "LoopAlignStrategy",
    "MemoryType",
    "NameMangling",
    "OutputFileType",
    "Partition",
    "PrefetchBoundStrategy",
    "StmtOutputFormat",
    "TailStrategy",
    "TypeCode",
]


class Choice(enum.Enum):
    """An enumeration that converts to an integer but, as in Halide, never equals one."""

    def __int__(self) -> int:
        return int(self.value)

    __index__ = __int__

    def _encode(self, held: object) -> str:
        return f"k{type(self).__name__}.{self.name}"


class TypeCode(Choice):
    """A family of element types."""

    Int = 0
    UInt = 1
    Float = 2
    Handle = 3
    BFloat = 4


class DeviceAPI(Choice):
    """Where a loop runs or a buffer lives. halgo has the host and CUDA."""

    if not TYPE_CHECKING:
        vars()["None"] = 0
    Host = 1
    Default_GPU = 2
    CUDA = 3
    OpenCL = 4
    Metal = 5
    Hexagon = 6
    Vulkan = 9
    SMEStreaming = 11


class TailStrategy(Choice):
    """What a split does when its factor does not divide the extent."""

    RoundUp = 0
    GuardWithIf = 1
    Predicate = 2
    PredicateLoads = 3
    PredicateStores = 4
    ShiftInwards = 5
    ShiftInwardsAndBlend = 6
    RoundUpAndBlend = 7
    Auto = 8


class MemoryType(Choice):
    """Where a Func's values are stored."""

    Auto = 0
    Heap = 1
    Stack = 2
    Register = 3
    GPUShared = 4
    GPUTexture = 5
    LockedCache = 6
    VTCM = 7
    AMXTile = 8
    GPUSharedAsync = 9


class LoopKind(Choice):
    """How a loop's iterations run."""

    Serial = enum.auto()
    Parallel = enum.auto()
    Vectorized = enum.auto()
    Unrolled = enum.auto()
    GPUBlock = enum.auto()
    GPUThread = enum.auto()
    GPULane = enum.auto()


class Partition(Choice):
    """Whether a loop is split into its boundaries and a simpler interior."""

    Auto = 0
    Never = 1
    Always = 2


class LoopAlignStrategy(Choice):
    """How `compute_with` lines up the loops that it fuses."""

    AlignStart = 0
    AlignEnd = 1
    NoAlign = 2
    Auto = 3


class PrefetchBoundStrategy(Choice):
    """How a prefetch stays inside its buffer."""

    Clamp = 0
    GuardWithIf = 1
    NonFaulting = 2


class ArgumentKind(Choice):
    """The role of a pipeline's argument."""

    InputScalar = 0
    InputBuffer = 1
    OutputBuffer = 2


class ArgInfoKind(Choice):
    """What a Generator's input or output holds."""

    Scalar = 0
    Function = 1
    Buffer = 2


class ArgInfoDirection(Choice):
    """Whether a Generator reads or writes an argument."""

    Input = 0
    Output = 1


class StmtOutputFormat(Choice):
    """The format that `compile_to_lowered_stmt` writes."""

    Text = 0
    HTML = 1


class NameMangling(Choice):
    """How an external function's name is spelled for the linker."""

    Default = 0
    C = 1
    CPlusPlus = 2


class LinkageType(Choice):
    """The visibility of a function compiled ahead of time."""

    External = 0
    ExternalPlusMetadata = 1
    ExternalPlusArgv = 2
    Internal = 3


class OutputFileType(Choice):
    """The files that `compile_to` can be asked for. halgo writes `stmt` and `stmt_html`."""

    assembly = 0
    bitcode = 1
    c_header = 2
    c_source = 3
    compiler_log = 4
    cpp_stub = 5
    featurization = 6
    function_info_header = 7
    hlpipe = 8
    llvm_assembly = 9
    object = 10
    python_extension = 11
    pytorch_wrapper = 12
    registration = 13
    schedule = 14
    static_library = 15
    stmt = 16
    conceptual_stmt = 17
    stmt_html = 18
    conceptual_stmt_html = 19
    device_code = 20
