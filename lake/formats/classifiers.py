"""PHLAME's .classifier files: gzipped pickles, read without running anything in them.

Neither `pickle` nor NumPy's own constructors see the content. Even an unpickler that finds no
classes hashes dictionary keys, and a deeply nested tuple as a key crashes the interpreter. So the
few opcodes that a classifier needs are followed here, with inert records in place of NumPy's calls.
"""

from __future__ import annotations

import math
import pickletools
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lake.errors import InputError, first_few, repeats
from lake.formats import sources
from lake.kernels.barcodes import Barcode
from lake.kernels.sequences import Codes, Integers, encode

MAX_BYTES = 10**9
MAX_ITEMS = 5 * 10**6
"""Of each kind: opcodes, sites, markers, and members summed over the clades."""
MAX_NAME = 255

_KEYS = ("clades", "clade_names", "cssnps", "cssnp_pos")
_ALLELES = encode(b"NATCG")
_GLOBALS = {("numpy", "ndarray"), ("numpy", "dtype")} | {
    (f"numpy.{core}.multiarray", name)
    for core in ("core", "_core")
    for name in ("_reconstruct", "scalar")
}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_LITERALS = {"BININT", "BININT1", "BININT2", "SHORT_BINUNICODE", "BINUNICODE"}
_LITERALS |= {"SHORT_BINBYTES", "BINBYTES"}
_OPERANDS = {"APPEND": 1, "REDUCE": 1, "BUILD": 1, "SETITEM": 2, "STACK_GLOBAL": 2}
_OPERANDS |= {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}


class _Refusal(Exception):
    """A cause, which does not yet name the file."""


@dataclass(eq=False, repr=False, slots=True)
class _StandIn:
    """One of NumPy's globals, or a call of it that is never made."""

    name: str
    arguments: object = None
    state: object = None


def read_classifier_bytes(uri: str) -> bytes:
    """Read a classifier's pickle, refusing one of more than 1 GB once decompressed."""
    return sources.read_bytes(uri, MAX_BYTES)


def parse_classifier(content: bytes, source: str) -> list[Barcode]:
    """Return the clades of a decompressed classifier, largest first and so parents first."""
    try:
        return _clades(_unpickle(content))
    except _Refusal as cause:
        raise InputError(f"{source}: {cause}") from None


def _unpickle(content: bytes) -> object:
    if not content.startswith(b"\x80"):
        cause = "it is not a binary pickle" if content else "it is empty"
        raise _Refusal(f"not a PHLAME classifier; {cause}")
    stacks: list[list[Any]] = [[]]
    memo: list[object] = []
    try:
        for count, (opcode, argument, _) in enumerate(pickletools.genops(content)):
            if count == MAX_ITEMS:
                raise _Refusal(f"has more than the limit of {MAX_ITEMS:,} pickle opcodes")
            _step(opcode.name, argument, stacks, memo)
        [[result]] = stacks
    # genops only warns of a bad escape in a text opcode.
    except (ValueError, IndexError, DeprecationWarning) as error:
        raise _Refusal("truncated or damaged; its pickle cannot be read") from error
    return result


def _step(opcode: str, argument: Any, stacks: list[list[Any]], memo: list[object]) -> None:
    """Follow one opcode. Each MARK opens a stack, which the opcode that takes its items closes."""
    items = stacks.pop() if opcode in ("TUPLE", "APPENDS", "SETITEMS") else []
    stack = stacks[-1]
    for _ in range(_OPERANDS.get(opcode, 0)):
        items.insert(0, stack.pop())
    match opcode:
        case _ if opcode in _LITERALS:
            stack.append(argument)
        case _ if opcode in _CONSTANTS:
            stack.append(_CONSTANTS[opcode])
        case "MEMOIZE" | "BINPUT" | "LONG_BINPUT" if argument in (None, len(memo)):
            memo.append(stack[-1])
        case "BINGET" | "LONG_BINGET":
            stack.append(memo[argument])
        case "MARK":
            stacks.append([])
        case "EMPTY_LIST" | "EMPTY_DICT":
            stack.append([] if opcode == "EMPTY_LIST" else {})
        case "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3":
            stack.append(tuple(items))
        case "APPEND" | "APPENDS" if isinstance(stack[-1], list):
            stack[-1].extend(items)
        case "SETITEM" | "SETITEMS" if isinstance(stack[-1], dict):
            for key, value in zip(map(_name, items[::2]), items[1::2], strict=True):
                if key in stack[-1]:
                    raise _Refusal(f"has more than one entry named {key!r}")
                stack[-1][key] = value
        case "GLOBAL" | "STACK_GLOBAL":
            stack.append(_find_class(*map(_name, items or argument.partition(" ")[::2])))
        case "REDUCE" if isinstance(stack[-1], _StandIn):
            stack[-1] = _StandIn(stack[-1].name, items[0])
        case "BUILD" if isinstance(stack[-1], _StandIn):
            stack[-1].state = items[0]
        case "PROTO" | "FRAME" | "STOP":
            pass
        case _:
            raise _Refusal(f"not a PHLAME classifier; its pickle has an unexpected {opcode} opcode")


def _find_class(module: str, name: str) -> _StandIn:
    if (module, name) not in _GLOBALS:
        raise _Refusal(f"not a PHLAME classifier; it asks for {module}.{name}, which was not run")
    return _StandIn(name)


def _values(dtype: object, shape: tuple[int, ...], data: bytes, what: str) -> NDArray[Any]:
    """View bytes as a flat array of numbers or text."""
    match dtype:
        case _StandIn("dtype", (str(code), _, _), (3, "<" | ">" | "|" as order, None, None, *_)):
            if re.fullmatch(r"[iu][1248]|f[48]|U[1-9][0-9]{0,2}", code):
                kind = np.dtype(order + code)
                if math.prod(shape) * kind.itemsize != len(data):
                    raise _Refusal(f"{what} has {len(data):,} bytes, which do not fit its shape")
                return np.frombuffer(data, kind)
    raise _Refusal(f"{what} holds neither plain numbers nor text")


def _array(value: object, dimensions: int, kinds: str, what: str) -> NDArray[Any]:
    match value:
        case _StandIn("_reconstruct", _, (1, tuple(shape), dtype, bool(fortran), data)):
            if len(shape) != dimensions or not all(type(size) is int for size in shape):
                raise _Refusal(f"{what} is not a {dimensions}-dimensional array")
            if not all(0 <= size <= MAX_ITEMS for size in shape):
                raise _Refusal(f"{what} has the shape {shape}; the limit is {MAX_ITEMS:,} a side")
            values = _values(dtype, shape, data if isinstance(data, bytes) else b"", what)
            if values.dtype.kind not in kinds:
                raise _Refusal(f"{what} must hold {'text' if kinds == 'U' else 'numbers'}")
            return values.reshape(shape, order="F" if fortran else "C")
    raise _Refusal(f"{what} is not an array")


def _name(value: object) -> str:
    match value:
        case _StandIn("scalar", (dtype, bytes(data))):
            value = _values(dtype, (1,), data, "a name")
    if isinstance(value, np.ndarray) and value.dtype.kind == "U":
        # NumPy does not check that its code points exist.
        codec = "utf-32-be" if value.dtype.str[0] == ">" else "utf-32-le"
        value = value.tobytes().decode(codec, "replace").rstrip("\0")
    if not isinstance(value, str):
        raise _Refusal("has a name that is not text")
    if not 0 < len(value) <= MAX_NAME or not value.isprintable() or "\ufffd" in value:
        raise _Refusal(f"the name {value[:40]!r} is not 1 to {MAX_NAME} printable characters")
    return value


def _names(value: object, what: str) -> list[str]:
    if not isinstance(value, list | tuple):
        value = _array(value, 1, "U", what)[:, np.newaxis]
    names = [_name(item) for item in value]
    if repeated := repeats(names):
        raise _Refusal(f"{what} lists {first_few(repeated)} more than once")
    return names


def _clades(content: object) -> list[Barcode]:
    if not isinstance(content, dict):
        raise _Refusal("not a PHLAME classifier; its pickle is not a dictionary")
    if missing := [key for key in _KEYS if key not in content]:
        raise _Refusal(f"not a PHLAME classifier; it lacks {first_few(missing)}")
    if not isinstance(content["clades"], dict):
        raise _Refusal("'clades' does not map names to genomes")
    if not (names := _names(content["clade_names"], "'clade_names'")):
        raise _Refusal("has no clades")
    members, total = {}, 0
    for name in names:
        members[name] = tuple(_names(content["clades"].get(name, ()), f"clade {name!r}"))
        if not members[name]:
            raise _Refusal(f"clade {name!r} has no members")
        if (total := total + len(members[name])) > MAX_ITEMS:
            raise _Refusal(f"its clades have more than the limit of {MAX_ITEMS:,} members")
    markers = _markers(content["cssnps"], _sites(content["cssnp_pos"]), names)

    clades: list[Barcode] = []
    innermost: dict[str, int] = {}
    for name in sorted(names, key=lambda name: -len(members[name])):
        around = {innermost.get(genome, -1) for genome in members[name]}
        parent = max(around)
        if len(around) > 1:
            raise _Refusal(f"clades {clades[parent].name!r} and {name!r} overlap without nesting")
        innermost.update(dict.fromkeys(members[name], len(clades)))
        clades.append(Barcode(name, None if parent < 0 else parent, members[name], *markers[name]))
    return clades


def _sites(value: object) -> Integers:
    positions = _array(value, 1, "iuf", "'cssnp_pos'")
    with np.errstate(invalid="ignore"):
        valid = (positions >= 1) & (positions < 2**53) & (positions % 1 == 0)
    if not valid.all():
        raise _Refusal(f"'cssnp_pos' has {positions[~valid][0]}, which is not a position from 1 up")
    sites: Integers = positions.astype(np.int64) - 1
    distinct, counts = np.unique(sites, return_counts=True)
    if len(distinct) < len(sites):
        raise _Refusal(f"'cssnp_pos' lists {distinct[np.argmax(counts)] + 1} more than once")
    return sites


def _markers(value: object, sites: Integers, names: list[str]) -> dict[str, tuple[Integers, Codes]]:
    matrix = _array(value, 2, "iuf", "'cssnps'")
    if matrix.shape != (len(sites), len(names)):
        raise _Refusal(
            f"'cssnps' has the shape {matrix.shape}, "
            f"but there are {len(sites)} positions and {len(names)} clades"
        )
    with np.errstate(invalid="ignore"):
        marked = matrix != 0
        if np.count_nonzero(marked) > MAX_ITEMS:
            raise _Refusal(f"has more than the limit of {MAX_ITEMS:,} markers")
        rows, columns = np.divmod(np.flatnonzero(marked), len(names))
        values = matrix[rows, columns]
        if len(odd := values[~np.isin(values, (1, 2, 3, 4))]):
            raise _Refusal(f"'cssnps' has {odd[0]}, which is not an allele from 0 to 4")
    counts = np.bincount(columns, minlength=len(names))
    if not counts.all():
        raise _Refusal(f"clade {names[np.argmin(counts)]!r} has no markers")
    groups = np.split(np.lexsort((sites[rows], columns)), np.cumsum(counts)[:-1])
    return {
        name: (sites[rows[group]], _ALLELES[values[group].astype(np.uint8)])
        for name, group in zip(names, groups, strict=True)
    }
