"""A formula as machine code, for the build of the kernels that is in use."""

import os
import threading
from functools import lru_cache
from typing import Any

import numpy as np

from .._base.checks import MAX_WORK, Array
from .._kernels import BUILD
from .._kernels.programs import WIDTH, run
from .codegen import ENTRY, module_text
from .errors import TraceError
from .graph import Formula
from .schedule import Schedule

REGISTER = WIDTH // 2  # the kernels work on two at once, but here the stages overlap instead
INSTRUCTIONS = {  # as in setup.py
    "baseline": "",
    "avx2": "+avx2,+fma",
    "avx512": "+avx512f,+avx512dq,+avx512cd,+avx512bw,+fma",
}

_compiling = threading.Lock()
os.register_at_fork(
    before=_compiling.acquire, after_in_parent=_compiling.release, after_in_child=_compiling.release
)


class Program:
    """Its code lasts as long as it does. Another process compiles the formula again."""

    def __init__(self, formula: Formula) -> None:
        schedule = Schedule(formula)
        self.formula, self.operations = formula, schedule.operations
        if self.operations > MAX_WORK:
            raise TraceError(
                f"one call of the function takes {self.operations:,} operations, counting each "
                f"round of repeat; the limit is {MAX_WORK:,}."
            )
        with _compiling:
            self._engine = _engine(module_text(schedule, REGISTER, has_fma=BUILD != "baseline"))
            self.address: int = self._engine.get_function_address(ENTRY)

    def __reduce__(self) -> tuple[Any, ...]:
        return compiled, (self.formula,)

    def __call__(self, *buffers: Array) -> list[Array]:
        """The buffers afterwards. Each is (n, rows), with all the rows that the formula names."""
        results = [np.empty_like(buffer) for buffer in buffers]
        for first in range(0, len(buffers[0]), WIDTH):
            some = np.arange(first, first + WIDTH)
            vectors = [np.array(x.take(some, 0, mode="clip").T, order="C") for x in buffers]
            run(self.address, vectors)
            for result, vector in zip(results, vectors, strict=True):
                result[first : first + WIDTH] = vector.T[: len(result) - first]
        return results


@lru_cache(maxsize=32)
def compiled(formula: Formula) -> Program:
    """A worker gets the same formulas with every piece of work."""
    return Program(formula)


def _engine(text: str) -> Any:
    try:
        import llvmlite.binding as llvm
    except ImportError:
        raise ImportError("compiling needs llvmlite: pip install 'pgcore[compile]'.") from None
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    machine = target.create_target_machine(features=INSTRUCTIONS[BUILD], opt=2, jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(text), machine)
    engine.finalize_object()
    return engine
