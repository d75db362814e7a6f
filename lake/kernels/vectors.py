"""Operations on many bytes or bits at once, for compiled kernels.

They are portable LLVM, which picks the processor's vector instructions. Every load is checked, and
raises IndexError if it would leave its array, so a text needs `PADDING` spare bytes at its end.
A mask has one bit for each byte, the first byte's being the lowest.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

WIDTH = 64
"""The bytes that one operation looks at."""
PADDING = 2 * WIDTH

_BYTES = ir.VectorType(ir.IntType(8), WIDTH)
_WORD, _FLAG, _INT = ir.IntType(64), ir.IntType(1), ir.IntType(32)


class _Code:
    """Writes one operation's instructions."""

    def __init__(self, context: Any, builder: Any, kinds: Any, values: Any) -> None:
        self.context, self.builder, self.kinds, self.values = context, builder, kinds, values

    def number(self, argument: int) -> Any:
        value, kind = self.values[argument], self.kinds[argument]
        return self.context.cast(self.builder, value, kind, types.int64)

    def array(self, argument: int) -> Any:
        make = self.context.make_array(self.kinds[argument])
        return make(self.context, self.builder, self.values[argument])

    def load(self, argument: int) -> Any:
        """The bytes of an array, from the offset that the next argument gives."""
        if self.kinds[argument].dtype != types.uint8 or self.kinds[argument].layout != "C":
            raise TypeError("only contiguous bytes can be loaded")
        builder, array, at = self.builder, self.array(argument), self.number(argument + 1)
        room = builder.sub(builder.sub(array.nitems, _WORD(WIDTH)), at)
        with cgutils.if_unlikely(
            builder, builder.icmp_signed("<", builder.or_(at, room), _WORD(0))
        ):
            self.context.call_conv.return_user_exc(builder, IndexError, ("outside the text",))
        address = builder.bitcast(builder.gep(array.data, [at]), _BYTES.as_pointer())
        return builder.load(address, align=1, typ=_BYTES)

    def mask(self, left: Any, relation: str, right: Any) -> Any:
        return self.builder.bitcast(self.builder.icmp_unsigned(relation, left, right), _WORD)

    def spread(self, value: Any) -> Any:
        byte = self.builder.trunc(value, _BYTES.element)
        first = self.builder.insert_element(_BYTES(None), byte, _INT(0))
        return self.builder.shuffle_vector(first, first, ir.VectorType(_INT, WIDTH)(None))

    def call(self, name: str, result: Any, *values: Any) -> Any:
        kind = ir.FunctionType(result, [value.type for value in values])
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return self.builder.call(function, values)


def _operation(define: Callable[..., Any]) -> Callable[..., int]:
    """Its callers leave out the first argument, which is numba's own."""
    return cast(Callable[..., int], intrinsic(define))


def _typed(write: Callable[[_Code], Any], *kinds: Any) -> tuple[Any, Any]:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return write(_Code(context, builder, signature.args, values))

    return types.int64(*kinds), generate


@_operation
def within(_: Any, text: Any, at: Any, least: Any, most: Any) -> Any:
    """The mask of the bytes from `least` to `most`."""

    def write(code: _Code) -> Any:
        above = code.builder.sub(code.load(0), code.spread(code.number(2)))
        return code.mask(above, "<=", code.spread(code.builder.sub(code.number(3), code.number(2))))

    return _typed(write, text, at, least, most)


@_operation
def having(_: Any, text: Any, at: Any, bits: Any) -> Any:
    """The mask of the bytes that have any of `bits` set."""

    def write(code: _Code) -> Any:
        kept = code.builder.and_(code.load(0), code.spread(code.number(2)))
        return code.mask(kept, "!=", _BYTES(None))

    return _typed(write, text, at, bits)


@_operation
def differing(_: Any, one: Any, at: Any, other: Any, other_at: Any) -> Any:
    """The mask of the bytes in which two texts differ."""
    return _typed(
        lambda code: code.mask(code.load(0), "!=", code.load(2)), one, at, other, other_at
    )


@_operation
def lowest_bit(_: Any, word: Any) -> Any:
    """The place of the lowest set bit, or 64."""
    return _typed(lambda code: code.call("llvm.cttz.i64", _WORD, code.number(0), _FLAG(0)), word)


@_operation
def count_bits(_: Any, word: Any) -> Any:
    return _typed(lambda code: code.call("llvm.ctpop.i64", _WORD, code.number(0)), word)


@_operation
def reverse_bits(_: Any, word: Any) -> Any:
    return _typed(lambda code: code.call("llvm.bitreverse.i64", _WORD, code.number(0)), word)


@_operation
def first_bits(_: Any, count: Any) -> Any:
    """A word with its lowest `count` bits set. `count` may exceed 64, but not be negative."""

    def write(code: _Code) -> Any:
        builder, count = code.builder, code.number(0)
        some = builder.not_(builder.shl(_WORD(-1), count))
        return builder.select(builder.icmp_unsigned("<", count, _WORD(WIDTH)), some, _WORD(-1))

    return _typed(write, count)


@_operation
def scramble(_: Any, word: Any) -> Any:
    """The word times an odd constant, modulo 2**64. Any number of low bits map one to one."""
    return _typed(lambda code: code.builder.mul(code.number(0), _WORD(0x9E3779B97F4A7C15)), word)


@_operation
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Ask for an element that will soon be needed. Any index is harmless."""

    def write(code: _Code) -> Any:
        address = code.builder.gep(code.array(0).data, [code.number(1)])
        address = code.builder.bitcast(address, cgutils.voidptr_t)
        code.call("llvm.prefetch.p0", ir.VoidType(), address, _INT(0), _INT(3), _INT(1))
        return _WORD(0)

    return _typed(write, array, at)
