"""Saves definitions and schedules to bytes and files."""

from __future__ import annotations

import contextlib
import io
import os
import shutil
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

from halgo._go.bridge import call, holding_inputs, inputs_of
from halgo._go.errors import HalideError
from halgo._halide.parameter import Parameter
from halgo._language.param import EmbeddedImage
from halgo._language.pipeline import Pipeline

Path = str | os.PathLike[str]


def _external_parameters(pipeline: Pipeline) -> dict[str, Parameter]:
    inputs = inputs_of(pipeline)
    return {parameter.name(): Parameter(parameter) for parameter in inputs if not isinstance(parameter, EmbeddedImage)}


def serialize_pipeline(pipeline: Pipeline, filename: Path | None = None, *, get_params: bool | None = None) -> Any:
    """Saves a pipeline, with its schedules and the Buffers that it reads, but not its parameters' values.

    Writes to filename, or else returns the bytes. With get_params it returns its Parameters by name, after any bytes.
    """
    import numpy as np

    images = [parameter for parameter in inputs_of(pipeline) if isinstance(parameter, EmbeddedImage)]
    arrays: dict[str, Any] = {"graph": np.frombuffer(call("Marshal", pipeline, *images), np.uint8)}
    for index, image in enumerate(images):
        buffer = image.get()
        buffer.copy_to_host()
        arrays[f"elements{index}"] = np.asarray(buffer)
        arrays[f"mins{index}"] = np.array([buffer.dim(dim).min() for dim in range(buffer.dimensions())], np.int64)
    parameters = _external_parameters(pipeline) if get_params else None
    if filename is None:
        data = _archive_bytes(arrays)
        return data if parameters is None else (data, parameters)
    with _replacing(filename) as file:
        np.savez(file, **arrays)
    return parameters


def _archive_bytes(arrays: Mapping[str, Any]) -> bytes:
    import numpy as np

    archive = io.BytesIO()
    try:
        np.savez(archive, **arrays)
        return archive.getvalue()
    except (MemoryError, ValueError) as error:
        # A BytesIO that cannot grow closes itself, and the archive's cleanup then raises the ValueError.
        if isinstance(error, ValueError) and not archive.closed:
            raise
    size = sum(array.nbytes for array in arrays.values())
    raise MemoryError(
        f"Out of memory while serializing a pipeline of {size:,} bytes; pass a filename, which takes none"
    )


@contextlib.contextmanager
def _replacing(filename: Path) -> Iterator[BinaryIO]:
    """Opens a new file, which takes the place of filename only once it is whole."""
    exists = os.path.exists(filename)
    if exists and not os.path.isfile(filename):  # a pipe or a device
        with open(filename, "wb") as file:
            yield file
        return
    target = os.path.realpath(os.fsdecode(filename))
    partial = os.path.join(os.path.dirname(target), f".halgo-{os.urandom(8).hex()}")
    try:
        if exists:
            os.close(os.open(target, os.O_WRONLY))  # renaming would not respect a file that is read-only
        with open(partial, "xb") as file:
            if exists:
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(filename)) from None
    finally:
        with contextlib.suppress(OSError):
            os.unlink(partial)


def _read_archive(source: bytes | Path | None) -> dict[str, Any]:
    import zipfile

    import numpy as np

    if source is None:
        raise TypeError("incompatible function arguments: expected bytes or a file name")
    try:
        # np.load would take any other file for a pickle, and advise trusting it.
        with io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as file:
            archive = np.lib.npyio.NpzFile(file)
            return {"graph": archive["graph"], **archive}
    except (OSError, EOFError, ValueError, KeyError, TypeError, NotImplementedError, zipfile.BadZipFile) as error:
        raise HalideError(f"Can't deserialize: this is not what serialize_pipeline writes ({error})") from error


def deserialize_pipeline(
    data: bytes | Path | None = None,
    user_params: Mapping[str, Parameter] | None = None,
    *,
    filename: Path | None = None,
) -> Pipeline:
    """Loads what `serialize_pipeline` saved. The given Parameters take the place of those with their names."""
    from halgo._buffers.buffer import as_buffer

    arrays = _read_archive(filename or data)
    for name, parameter in (user_params or {}).items():
        if parameter.name() != name:
            raise HalideError(f"user_params has the Parameter {parameter.name()} under another name, {name}")
    replacements = (user_params or {}).values()
    pipeline, *images = call("Unmarshal", arrays["graph"].tobytes(), *replacements, as_class=EmbeddedImage)
    if not isinstance(pipeline, Pipeline) or len(arrays) != 1 + 2 * len(images):
        raise HalideError("Can't deserialize: the data holds no pipeline")
    for index, image in enumerate(images):
        image.set(as_buffer(arrays[f"elements{index}"]))
        image.get().set_min(arrays[f"mins{index}"].tolist())
    return holding_inputs(pipeline)


def deserialize_parameters(data: bytes | Path | None = None, *, filename: Path | None = None) -> dict[str, Parameter]:
    """New Parameters, by name, like those of a saved pipeline: to bind and pass to `deserialize_pipeline`."""
    return _external_parameters(deserialize_pipeline(data, filename=filename))
