"""Finding the function that FILE.py:FUNCTION or MODULE:FUNCTION names. Only a user's own --method leads here."""

import functools
import hashlib
import importlib
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType
from typing import Any

from scitool.core.errors import MethodError, ScitoolError
from scitool.io.formats import check_file
from scitool.io.formats.stored import reading
from scitool.io.hashes import sha256_of
from scitool.methods.custom.method import Solver, running
from scitool.methods.custom.neighbours import use_folder


@dataclass(frozen=True)
class NamedFunction:
    """A named function can be loaded in any process. Its file's text travels with it, so needs no shared disk."""

    spec: str
    folder: Path  # Where its own imports are looked for.
    file: Path | None = None
    sha256: str | None = None
    script: bytes | None = field(default=None, repr=False)  # None for a module, which is imported.

    @classmethod
    def find(cls, spec: str) -> "NamedFunction":
        """Find the function that `spec` names, and check that it loads."""
        named = cls(spec.strip(), Path.cwd())
        is_script = named.home.lower().endswith(".py")
        parts = named.attribute.split(".") + ([] if is_script else named.home.split("."))
        if not all(part.isidentifier() for part in parts):
            raise ScitoolError(f"{spec!r} is not a method. Name your own as FILE.py:FUNCTION or MODULE:FUNCTION.")
        if is_script:
            check_file(Path(named.home))
            file = Path(named.home).resolve()
            with reading(file):
                named = replace(named, folder=file.parent, file=file, script=file.read_bytes())
        elif origin := getattr(named._module(), "__file__", None):
            named = replace(named, file=Path(origin))
        named.load()  # So that a mistake shows before any work.
        return replace(named, sha256=sha256_of(named.file)) if named.file and named.file.is_file() else named

    @property
    def home(self) -> str:
        """Return the file or the module that holds the function, as it was typed."""
        return self.spec.rpartition(":")[0]

    @property
    def attribute(self) -> str:
        """Return the function's name within its module, which may have dots."""
        return self.spec.rpartition(":")[2]

    def describe(self) -> dict[str, Any]:
        """Return the function's name, and the path and hash of its code."""
        return {"function": self.attribute, "code": {"path": str(self.file or self.home), "sha256": self.sha256}}

    def load(self) -> Solver:
        """Run or import the function's module, and return the function."""
        module = self._module()
        found: Any = module
        for part in self.attribute.split("."):
            found = getattr(found, part, None)
        if not callable(found):
            own = [name for name, each in vars(module).items() if getattr(each, "__module__", None) == module.__name__]
            remedy = f"Name one of {', '.join(own[:12])}." if own else "Define it as FUNCTION(meas, mask)."
            raise ScitoolError(f"{self.home} has no function {self.attribute}. {remedy}")
        return found

    def _module(self) -> ModuleType:
        use_folder(self.folder)
        try:
            with running(self.home):
                if self.script is None:
                    return importlib.import_module(self.home)
                return _run_script(self.script, str(self.file))
        except MethodError as error:
            cause = error.__cause__
            if isinstance(cause, ModuleNotFoundError) and f"{self.home}.".startswith(f"{cause.name}."):
                raise ScitoolError(
                    f"There is no module {self.home}. Install it, or name its file as FILE.py:{self.attribute}."
                ) from None
            raise


@functools.cache  # A script may load large weights, so it runs once.
def _run_script(script: bytes, file: str) -> ModuleType:
    module = ModuleType(f"scitool_method_{hashlib.sha256(script + file.encode(errors='replace')).hexdigest()[:12]}")
    module.__file__ = file
    sys.modules[module.__name__] = module  # Dataclasses and pickle look there.
    exec(compile(script, file, "exec"), vars(module))
    return module
