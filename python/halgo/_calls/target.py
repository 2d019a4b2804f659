"""What a pipeline is compiled for."""

from __future__ import annotations

import os
from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from halgo._go.bridge import call, value_decoders
from halgo._go.errors import HalideError, described
from halgo._types.enums import Choice, DeviceAPI
from halgo._types.type import Type

if TYPE_CHECKING:
    from halgo._calls.target_features import TargetFeature

__all__ = [
    "Target",
    "TargetArch",
    "TargetOS",
    "TargetProcessorTune",
    "get_host_target",
    "get_jit_target_from_environment",
    "get_target_from_environment",
    "host_supports_target_device",
    "target_feature_for_device_api",
]


class TargetOS(Choice):
    """An operating system. halgo runs on Linux."""

    OSUnknown = 0
    Linux = 1
    Windows = 2
    OSX = 3
    Android = 4
    IOS = 5
    QuRT = 6
    NoOS = 7
    Fuchsia = 8
    wasmrt = 9


class TargetArch(Choice):
    """A processor architecture. halgo compiles for the one that it runs on."""

    ArchUnknown = 0
    X86 = 1
    ARM = 2
    Hexagon = 3
    POWERPC = 4
    WebAssembly = 5
    RISCV = 6


class TargetProcessorTune(Choice):
    """A processor to tune for."""

    TuneGeneric = 0
    TuneK8 = 1
    TuneK8_SSE3 = 2
    TuneAMDFam10 = 3
    TuneBtVer1 = 4
    TuneBdVer1 = 5
    TuneBdVer2 = 6
    TuneBdVer3 = 7
    TuneBdVer4 = 8
    TuneBtVer2 = 9
    TuneZnVer1 = 10
    TuneZnVer2 = 11
    TuneZnVer3 = 12
    TuneZnVer4 = 13
    TuneZnVer5 = 14


_Member = TypeVar("_Member", bound=Choice)
_IRREGULAR_WORDS = {"OSUnknown": "", "ArchUnknown": "", "TuneGeneric": "", "WebAssembly": "wasm"}
_DEVICE_FEATURES = {
    DeviceAPI.CUDA: "CUDA",
    DeviceAPI.OpenCL: "OpenCL",
    DeviceAPI.Metal: "Metal",
    DeviceAPI.Hexagon: "HVX",
    DeviceAPI.Vulkan: "Vulkan",
}


def _word(member: Choice) -> str:
    """How a target string spells an OS, architecture or processor; empty if it is unknown."""
    return _IRREGULAR_WORDS.get(member.name, member.name.replace("Tune", "tune_").lower())


def _member(kind: type[_Member], word: str) -> _Member:
    return next(member for member in kind if _word(member) == word)


class Target:
    """A machine and options to compile for, such as `Target("host-cuda")`.

    It is made from a string, or from an OS, architecture and bits, which a processor and features may follow.
    `Target()` leaves the choice to the schedule and to where the arrays are.
    """

    os = TargetOS.OSUnknown
    arch = TargetArch.ArchUnknown
    bits = 0
    processor_tune = TargetProcessorTune.TuneGeneric
    _options = ""  # the rest of the string, such as "-avx2-cuda"

    def __init__(self, *args: Any) -> None:
        if len(args) == 1:
            vars(self).update(vars(call("ParseTarget", args[0])))
        elif len(args) in (3, 4, 5):
            self.os, self.arch, self.bits, *extras = args
            for extra in extras:
                if isinstance(extra, TargetProcessorTune):
                    self.processor_tune = extra
                else:
                    self.set_features(extra)
        elif args:
            raise TypeError("incompatible constructor arguments: Target takes a string, or an OS, arch and bits")

    def to_string(self) -> str:
        """The string that makes this Target."""
        return str(call("String", self))

    @staticmethod
    def validate_target_string(name: str) -> bool:
        """Whether a string makes a Target with a known OS, architecture and bits."""
        try:
            return Target(name)._is_complete()
        except HalideError:
            return False

    def has_feature(self, feature: TargetFeature, /) -> bool:
        """Whether a feature is on."""
        return bool(call("Has", self, feature))

    def features_any_of(self, features: Iterable[TargetFeature]) -> bool:
        """Whether any of the features is on."""
        return any(map(self.has_feature, features))

    def features_all_of(self, features: Iterable[TargetFeature]) -> bool:
        """Whether all of the features are on."""
        return all(map(self.has_feature, features))

    def with_feature(self, feature: TargetFeature) -> Target:
        """A copy with a feature on."""
        changed: Target = call("With", self, feature)
        return changed

    def without_feature(self, feature: TargetFeature) -> Target:
        """A copy with a feature off."""
        changed: Target = call("Without", self, feature)
        return changed

    def set_feature(self, f: TargetFeature, value: bool = True) -> None:
        """Turns a feature on or off."""
        self._options = (self.with_feature(f) if value else self.without_feature(f))._options

    def set_features(self, features: Iterable[TargetFeature], value: bool = True) -> None:
        """Turns several features on or off."""
        for feature in features:
            self.set_feature(feature, value)

    def has_gpu_feature(self) -> bool:
        """Whether it names a GPU API."""
        return bool(call("HasGPUFeature", self))

    def has_large_buffers(self) -> bool:
        """Whether it asks for buffers beyond 2 GiB, which halgo handles either way."""
        return self.bits == 64 and bool(call("Has", self, "large_buffers"))

    def maximum_buffer_size(self) -> int:
        """The limit in bytes that Halide sets for this Target."""
        return (1 << (63 if self.has_large_buffers() else 31)) - 1

    def supports_type(self, type: Type, device: DeviceAPI | None = None) -> bool:
        """Whether pipelines for it can compute in a type: on one device if that is given, or else on all of them."""
        target = self
        if device not in (None, DeviceAPI.Default_GPU):
            for each in _DEVICE_FEATURES:
                feature = target_feature_for_device_api(each)
                target = target.with_feature(feature) if each is device else target.without_feature(feature)
        return bool(call("SupportsType", target, type.element_of()))

    def supports_device_api(self, device: DeviceAPI) -> bool:
        """Whether it has the feature that a device API needs."""
        if device is DeviceAPI.Default_GPU:
            return self.has_gpu_feature()
        return device not in _DEVICE_FEATURES or self.has_feature(target_feature_for_device_api(device))

    def natural_vector_size(self, type: Type) -> int:
        """How many elements of a type fill one of its vectors."""
        if not self._is_complete():
            raise HalideError("natural_vector_size cannot be used on a Target with Unknown values.")
        return int(call("NaturalVectorSize", self, type))

    def supported(self) -> bool:
        """Whether halgo can compile for it on this machine."""
        return bool(call("Supported", self))

    def _is_complete(self) -> bool:
        return self.os is not TargetOS.OSUnknown and self.arch is not TargetArch.ArchUnknown and self.bits != 0

    def _words(self) -> tuple[str, ...]:
        return _word(self.os), _word(self.arch), f"{self.bits:d}", _word(self.processor_tune), self._options

    def _encode(self, held: object) -> str:
        return f"g{','.join(self._words())}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Target) and self._words() == other._words()

    def __str__(self) -> str:
        return self.to_string()

    def __repr__(self) -> str:
        return f"<halide.Target {self}>"


def _decode(text: str) -> Target:
    system, arch, bits, processor, options = text.split(",")
    target = Target(_member(TargetOS, system), _member(TargetArch, arch), int(bits))
    target.processor_tune, target._options = _member(TargetProcessorTune, processor), options
    return target


value_decoders["g"] = _decode


def target_text(target: Target | None) -> str:
    """An empty string leaves the target to the schedule and to where the arrays are."""
    if not isinstance(target, Target | None):
        raise TypeError(f"incompatible function arguments: expected a Target, not {described(target)}")
    if target is not None and (text := target.to_string()) != _no_target():
        return text
    return os.environ.get("HL_JIT_TARGET", "")


@cache
def _no_target() -> str:
    return Target().to_string()


def get_host_target() -> Target:
    """This machine's CPU."""
    host: Target = call("HostTarget")
    return host


def get_target_from_environment() -> Target:
    """The Target in the variable HL_TARGET, or else the host."""
    return Target(os.environ.get("HL_TARGET") or "host")


def get_jit_target_from_environment() -> Target:
    """The Target in the variable HL_JIT_TARGET, or else the host, with the JIT feature."""
    target: Target = call("With", Target(os.environ.get("HL_JIT_TARGET") or "host"), "jit")
    return target


def target_feature_for_device_api(device_api: DeviceAPI, /) -> TargetFeature:
    """The feature that a device API needs, or `FeatureEnd`."""
    from halgo._calls.target_features import TargetFeature

    return TargetFeature[_DEVICE_FEATURES.get(device_api, "FeatureEnd")]


def host_supports_target_device(target: Target, /) -> bool:
    """Whether this machine has every kind of device that a Target names."""
    devices = [device for device in _DEVICE_FEATURES if target.supports_device_api(device)]
    if devices != [DeviceAPI.CUDA]:
        return not devices
    from halgo._calls.hooks import cuda_is_available

    return cuda_is_available()
