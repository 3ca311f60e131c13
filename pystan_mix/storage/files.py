"""The saved file: a DataTree in netCDF, with a version and a JSON header on its root.

After the netCDF data, which readers of that format ignore, comes a line with their SHA-256.
"""

import hashlib
import io
import json
import os
import sys
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import xarray as xr

from pystan_mix.settings import as_json
from pystan_mix.storage import migrations

FORMAT_VERSION = 10
_VERSION_KEY = "pystan_mix_format"
_HEADER_KEY = "pystan_mix_header"
# Named near the start of the file and again at its end, so that damage to either is noticed.
_CHECKSUM_KEY = "pystan_mix_sha256"
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_DRAFTS = ".pystan-mix-{}.part"


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a draft path that takes the place of `path` only once it has been written whole."""
    final = Path(path).resolve()
    if not final.parent.is_dir():
        raise FileNotFoundError(f"The folder {final.parent} does not exist. Create it first.")
    draft = final.with_name(_DRAFTS.format(uuid.uuid4().hex[:12]))
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(final)
    except OSError as error:
        if error.errno is None:
            raise
        cure = "Any earlier file is unchanged. Make room, or choose another place."
        raise OSError(error.errno, f"Cannot write {final}: {error.strerror}. {cure}") from None
    finally:
        draft.unlink(missing_ok=True)


def remove_drafts(folder: Path) -> None:
    """Remove what `replacing` left when it was killed. Nothing else may be writing there."""
    for draft in folder.glob(_DRAFTS.format("*")):
        draft.unlink(missing_ok=True)


def write(path: str | os.PathLike[str], tree: xr.DataTree, header: dict[str, Any]) -> None:
    """Save atomically."""
    stamped = tree.copy()
    stamped.attrs = {
        _CHECKSUM_KEY: "at the end of the file",
        _VERSION_KEY: FORMAT_VERSION,
        _HEADER_KEY: json.dumps(as_json(header)),
    }
    # In memory, since HDF5 crashes if a write fails.
    # With a Dask client open, xarray would ask its scheduler for a lock on the buffer, and fail.
    dask = sys.modules.get("dask")
    with dask.config.set(scheduler="synchronous") if dask else nullcontext():
        data = _out_of_reach_of_signals(stamped.to_netcdf)
    with replacing(path) as draft, draft.open("wb") as file:
        file.write(data)
        file.write(_checksum_line(data))


def _checksum_line(data: bytes | memoryview) -> bytes:
    return f"\n{_CHECKSUM_KEY} {hashlib.sha256(data).hexdigest()}\n".encode()


def _out_of_reach_of_signals(call: Callable[..., Any], *arguments: Any) -> Any:
    """Call h5netcdf in another thread. In its callbacks, Ctrl-C would be printed and then lost."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(call, *arguments, engine="h5netcdf").result()


def unreadable(path: str | os.PathLike[str], cause: Exception | str) -> ValueError:
    """Return the error for a file that is not whole."""
    return ValueError(
        f"{path} is not a saved fit, or it is truncated or damaged ({cause}). "
        "Copy it again from where it was saved, or fit again."
    )


def read(path: str | os.PathLike[str]) -> tuple[xr.DataTree, dict[str, Any]]:
    """Return the tree and the header of a saved fit."""
    if not Path(path).is_file():
        raise FileNotFoundError(f"There is no file {path}. Give the path of a saved model.nc.")
    data = _verified(path)
    try:
        tree = _out_of_reach_of_signals(_loaded, io.BytesIO(data))
    except Exception as error:  # damage to a file without a checksum can raise anything
        raise unreadable(path, error) from None
    if _VERSION_KEY not in tree.attrs or _HEADER_KEY not in tree.attrs:
        raise ValueError(
            f"{path} is a netCDF file, but not one that pystan-mix saved. Give a file that `save` "
            "or `pystan-mix fit` wrote."
        )
    version = tree.attrs[_VERSION_KEY]
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} was saved by a newer pystan-mix, in format {version}; this release reads "
            f"formats up to {FORMAT_VERSION}. Upgrade pystan-mix."
        )
    try:
        header = json.loads(tree.attrs[_HEADER_KEY])
    except ValueError as error:
        raise unreadable(path, error) from None
    tree.attrs = {}
    for migrate in migrations.STEPS[version - 1 :]:
        migrate(tree, header)
    return tree, header


def _loaded(file: io.BytesIO, engine: str) -> xr.DataTree:
    """xarray's own `load_datatree` skips a variable that has the name of a group."""
    with xr.open_datatree(file, engine=engine) as tree:
        for node in tree.subtree:
            for variable in node.variables.values():
                variable.load()
    return tree


def _verified(path: str | os.PathLike[str]) -> bytes:
    """Return the file's bytes. HDF5 can hang on damaged ones, or give wrong numbers."""
    with open(path, "rb") as file:
        if file.read(len(_HDF5_SIGNATURE)) != _HDF5_SIGNATURE:
            raise unreadable(path, "it does not begin as netCDF does")
        file.seek(0)
        data = file.read()
    end = len(data) - len(_checksum_line(b""))
    if _CHECKSUM_KEY.encode() in data and data[end:] != _checksum_line(memoryview(data)[:end]):
        raise unreadable(path, "its checksum is not the one that it was saved with")
    return data
