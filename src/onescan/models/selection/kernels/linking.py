"""Two shortcuts through Numba's internals, for which the project names the releases it works with.

Numba optimises and emits each function together with all that it calls, so code five calls deep is
compiled five times. `LinkOnly` leaves that to the outermost kernel.
"""

from types import SimpleNamespace
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.runtime import rtsys


class QuickCache(FunctionCache):  # type: ignore[misc]
    """Loads a kernel without importing the compiler and SciPy, which would double a short run."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


class _Unemitted(JITCodeLibrary):  # type: ignore[misc]
    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class LinkOnly(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Unemitted(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
