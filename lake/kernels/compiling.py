"""How kernels are compiled, and where their machine code is kept between runs.

The cache is the first of these that can be written: `NUMBA_CACHE_DIR`, the package's own folder,
the user's cache folder, and a private folder among the temporary files.
"""

from __future__ import annotations

import hashlib
import os
import re
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from numba import config, njit
from numba.core import caching

Function = TypeVar("Function", bound=Callable[..., Any])

wide = cast(Callable[[Any], int], np.int64)
"""In compiled code, `int` keeps a narrow or unsigned type, and a constant is its own type."""

_KERNELS = Path(__file__).parent
# Numba counts references to arrays atomically, at every call and slice. Code that allocates
# nothing can do without, and is then several times faster.
_LEAN = {"_nrt": False, "error_model": "numpy"}


def compiled(**options: Any) -> Callable[[Function], Function]:
    """Compile a function at its first call, with these options of numba's."""

    def decorate(function: Function) -> Function:
        others = config.CACHE_LOCATOR_CLASSES  # type: ignore[attr-defined]
        config.CACHE_LOCATOR_CLASSES = _LOCATORS  # type: ignore[attr-defined]
        try:
            return cast(Function, njit(cache=True, nogil=True, **options)(function))
        except RuntimeError:  # No folder can be written.
            return cast(Function, njit(nogil=True, **options)(function))
        finally:
            config.CACHE_LOCATOR_CLASSES = others  # type: ignore[attr-defined]

    return decorate


def lean(function: Function) -> Function:
    """Compile a function that makes no array."""
    return compiled(no_cfunc_wrapper=True, **_LEAN)(function)


def guarded(function: Function) -> Function:
    """The same, with every index checked: for code that takes offsets from a user's file."""
    return compiled(no_cfunc_wrapper=True, boundscheck=True, **_LEAN)(function)


def inlined(function: Function) -> Function:
    """Compile a part of lean functions. Python cannot call it."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, njit(**options, **_LEAN)(function))  # type: ignore[call-overload]


@cache
def _digest(path: Path) -> bytes:
    source = path.read_bytes()
    imported = re.findall(rb"^from lake\.kernels\.(\w+) import", source, re.MULTILINE)
    parts = [_digest(_KERNELS / f"{name.decode()}.py") for name in imported]
    return hashlib.sha256(b"".join([source, *parts])).digest()


class _Stamped:
    """Numba would keep a function's old code after a change to a kernel in another file."""

    _py_file: str

    def get_source_stamp(self) -> tuple[bytes, object]:
        return _digest(Path(self._py_file)), config.BOUNDSCHECK  # type: ignore[attr-defined]


class _Chosen(_Stamped, caching.UserProvidedCacheLocator):
    pass


class _Beside(_Stamped, caching.InTreeCacheLocator):
    pass


class _AtHome(_Stamped, caching.UserWideCacheLocator):
    pass


class _Temporary(_Stamped, caching.InTreeCacheLocator):
    def get_cache_path(self) -> str:
        folder = Path(tempfile.gettempdir(), f"strainlake-kernels-{os.getuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        # Whoever can write here can run code as this user.
        if folder.lstat().st_uid != os.getuid() or folder.lstat().st_mode & 0o077:
            raise PermissionError(folder)
        return str(folder / hashlib.sha256(os.fsencode(self._py_file)).hexdigest()[:16])


_LOCATORS = ",".join(f"{__name__}.{c.__name__}" for c in (_Chosen, _Beside, _AtHome, _Temporary))
