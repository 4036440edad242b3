"""Compiling a kernel's inner functions once, as part of it.

Numba optimises and emits each function together with all that it calls, so code five calls deep is
compiled five times. This pipeline leaves that to the outermost kernel. It uses Numba's internals,
which is why the project names the Numba releases that it works with.
"""

from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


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
