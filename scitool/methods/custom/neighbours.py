"""Letting each user's method import the files beside it, although two may each have a `model.py` of their own.

No import call can do this. A script's own `import model` looks in `sys.modules` by that bare name, at any time.
"""

import sys
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType


@dataclass
class _Imports:
    """Python has one table of modules, so a folder's are put away while another folder is in use."""

    folder: Path | None = None
    known_before: set[str] = field(default_factory=set)
    added_path: bool = False
    put_away: dict[Path, dict[str, ModuleType]] = field(default_factory=dict)

    def use(self, folder: Path) -> None:
        """Make the modules in this folder importable, and put away those of the folder before it."""
        if folder != self.folder:
            self._leave()
            self.folder, self.known_before = folder, set(sys.modules)
            sys.modules.update(self.put_away.pop(folder, {}))
        if str(folder) not in sys.path:
            sys.path.append(str(folder))  # Last, so that a stray file there cannot stand in for a library.
            self.added_path = True

    def _leave(self) -> None:
        if not self.folder:
            return
        new = [name for name in list(sys.modules) if name.partition(".")[0] not in self.known_before]
        own = {name for name in new if _lies_in(sys.modules[name], self.folder / name)}
        self.put_away[self.folder] = {name: sys.modules.pop(name) for name in new if name.partition(".")[0] in own}
        if self.added_path and str(self.folder) in sys.path:
            sys.path.remove(str(self.folder))
        self.added_path = False


def _lies_in(module: ModuleType, place: Path) -> bool:
    """Tell whether a module is the file `place.py` or the package `place`."""
    spec = getattr(module, "__spec__", None)
    return spec is not None and (spec.origin == f"{place}.py" or str(place) in (spec.submodule_search_locations or ()))


use_folder = _Imports().use
