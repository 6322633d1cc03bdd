"""Turning a kernel into machine code. As a program, it does so for each kernel that a line of its input names."""

import importlib
import operator
import sys
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.typing import templates

from scitool.kernels.cpu.runtime import arguments, cache, language, processor
from scitool.kernels.cpu.runtime.language import ArrayType, Instruction, Kind

_OPTIONS: dict[str, Any] = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
_SLOT = ir.IntType(64)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="scitool.Vector")


_VECTOR = _VectorType()
_PLAIN_KINDS = {"index": types.intp, "float": types.float32, "vector": _VECTOR}
_NUMBERS = {int: types.int64, float: types.float64, np.float32: types.float32}


def machine_code(kernel: Any) -> bytes:
    """Return an object file with one function, named after the kernel, that takes a table of slots and does tasks."""
    with global_compiler_lock:
        while language.NEW_INSTRUCTIONS:
            made = language.NEW_INSTRUCTIONS.pop()
            _teach(made, made)
        while language.NEW_HELPERS:
            function, options = language.NEW_HELPERS.pop()
            extending.register_jitable(**_OPTIONS, **options)(function)
        # Helpers inherit `fastmath` from the kernel that calls them.
        fastmath = {"contract", "reassoc", "nsz"} if kernel.reorders_sums else {"contract"}
        signature = types.void(types.int64, *map(_numba_type, kernel.types))
        compiled: Any = numba.njit(signature, fastmath=fastmath, **_OPTIONS)(kernel.function).overloads[signature.args]
        module = binding.parse_assembly(compiled.library.get_llvm_str())
        module.link_in(binding.parse_assembly(str(_entry(kernel, compiled))))
        return _optimised(module, kernel.name)


def _optimised(module: Any, entry: str) -> bytes:
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != entry and not value.name.startswith("llvm."):
            value.linkage = "internal"
    machine = processor.target_machine()
    tuning = binding.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_vectorization, tuning.slp_vectorization = True, False
    passes = binding.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    outside = [each.name for each in module.functions if each.is_declaration and not each.name.startswith("llvm.")]
    if outside:
        raise TypeError(f"{entry} calls {outside}, which would be missing where it is loaded.")
    return machine.emit_object(module)


def _entry(kernel: Any, compiled: Any) -> ir.Module:
    """Return the function that each thread runs. It takes the next task until none is left."""
    context = compiled.target_context
    module = context.create_module(kernel.name)
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [_SLOT.as_pointer()]), kernel.name)
    builder = ir.IRBuilder(function.append_basic_block())

    def slot(number: int) -> Any:
        return builder.gep(function.args[0], [_SLOT(number)])

    thread = builder.atomic_rmw("add", slot(arguments.NEXT_THREAD), _SLOT(1), "monotonic")
    slots = (builder.load(slot(number)) for number in count(arguments.FIRST_ARGUMENT))
    values = [_unpacked(context, builder, kind, slots, thread) for kind in kernel.types]
    claim, work, end = (function.append_basic_block() for _ in range(3))
    builder.branch(claim)
    with builder.goto_block(claim):
        task = builder.atomic_rmw("add", slot(arguments.NEXT_TASK), _SLOT(1), "monotonic")
        builder.cbranch(builder.icmp_signed("<", task, builder.load(slot(arguments.TASKS))), work, end)
    builder.position_at_end(work)
    status, _ = context.call_internal_no_propagate(builder, compiled.fndesc, compiled.signature, [task, *values])
    with builder.if_then(status.is_error, likely=False):
        builder.store(_SLOT(1), slot(arguments.HAS_FAILED))
    builder.branch(claim)
    builder.position_at_end(end)
    builder.ret_void()
    return module


def _numba_type(kind: arguments.Type) -> Any:
    if isinstance(kind, ArrayType):
        return types.Array(numba.from_dtype(np.dtype(kind.dtype)), kind.dimensions, "C" if kind.is_contiguous else "A")
    if isinstance(kind, arguments.TupleType):
        return types.BaseTuple.from_types([_numba_type(each) for each in kind.members], kind.named)
    return _NUMBERS[kind]


def _unpacked(context: Any, builder: Any, kind: arguments.Type, slots: Iterator[Any], thread: Any) -> Any:
    """Return an argument as numba holds it, from the slots that `arguments.pack` filled."""
    if isinstance(kind, arguments.TupleType):
        members = [_unpacked(context, builder, each, slots, thread) for each in kind.members]
        return context.make_tuple(builder, _numba_type(kind), members)
    if isinstance(kind, ArrayType):
        array = context.make_array(_numba_type(kind))(context, builder)
        data = builder.inttoptr(builder.add(next(slots), builder.mul(next(slots), thread)), array.data.type)
        shape, strides = ([next(slots) for _ in range(kind.dimensions)] for _ in range(2))
        size = np.dtype(kind.dtype).itemsize
        context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None)
        return array._getvalue()
    if kind is int:
        return next(slots)
    return context.cast(builder, builder.bitcast(next(slots), ir.DoubleType()), types.float64, _numba_type(kind))


def _teach(callee: Callable[..., Any], made: Instruction) -> None:
    """Make numba emit an instruction wherever a kernel calls `callee`."""
    is_operator = callee is not made

    class Typing(templates.AbstractTemplate):
        key = staticmethod(callee)

        def generic(self, given: Any, _: Any) -> Any:
            if is_operator and given != (_VECTOR, _VECTOR):
                return None
            result = _type_for(made.result, None) if made.result else types.void
            return result(*(_type_for(*pair) for pair in zip(made.parameters, given, strict=True)))

    templates.infer_global(callee, types.Function(Typing))

    @extending.lower_builtin(callee, types.VarArg(_VECTOR if is_operator else types.Any))
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def plain(kind: Any, value: Any) -> Any:
            if isinstance(kind, types.Tuple):
                return tuple(map(plain, kind.types, cgutils.unpack_tuple(builder, value)))
            return context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value

        result = made.emit(builder, *map(plain, signature.args, values))
        if isinstance(made.result, tuple):
            return context.make_tuple(builder, signature.return_type, result)
        return result if made.result else context.get_dummy_value()


def _type_for(kind: Kind, given: Any) -> Any:
    if isinstance(kind, tuple):
        return types.Tuple([_type_for(each, given and given[n]) for n, each in enumerate(kind)])
    return given if kind == "array" else _PLAIN_KINDS[kind]


def _teach_vectors() -> None:
    def arithmetic(name: str) -> Callable[..., Any]:
        return lambda builder, left, right: getattr(builder, name)(left, right, flags=("contract",))

    values = ir.VectorType(ir.FloatType(), language.VECTOR_SIZE)
    extending.register_model(_VectorType)(lambda manager, kind: extending.models.PrimitiveModel(manager, kind, values))
    names = {operator.add: "fadd", operator.sub: "fsub", operator.mul: "fmul", operator.truediv: "fdiv"}
    for symbol, name in names.items():
        _teach(symbol, Instruction(arithmetic(name), "vector", ("vector", "vector")))


_teach_vectors()

if __name__ == "__main__":
    for line in sys.stdin:
        home, _, attribute = line.strip().rpartition(".")
        print(cache.VERSION, machine_code(getattr(importlib.import_module(home), attribute)).hex(), flush=True)
