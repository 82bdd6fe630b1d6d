"""Names for things that are imported only when they are used."""

import pkgutil
from functools import cache
from typing import Any

from evrig.recordings.errors import BadInput, describe
from evrig.recordings.parameters import unknown


@cache
def _installed() -> Any:
    from importlib.metadata import entry_points  # this and the search take tens of milliseconds

    return entry_points()


class Registry:
    """Built-in `module:name` targets, and those that other packages add under an entry point group."""

    def __init__(self, what: str, group: str, built_in: dict[str, str]) -> None:
        self._what = what
        self._group = group
        self._built_in = built_in

    def names(self) -> list[str]:
        return list(self._targets())

    def __contains__(self, name: str) -> bool:
        return name in self._built_in or name in self._targets()

    def load(self, name: str) -> Any:
        key = name.strip().lower()
        target = self._built_in.get(key) or self._targets().get(key)
        if target is None:
            raise BadInput(unknown(self._what, name, self.names()))
        try:
            return pkgutil.resolve_name(target)
        except Exception as error:
            if key in self._built_in:
                raise
            raise BadInput(f"cannot load the {self._what} {key} from {target}: {describe(error)}") from error

    def _targets(self) -> dict[str, str]:
        added = {entry.name.lower(): entry.value for entry in _installed().select(group=self._group)}
        return self._built_in | {name: target for name, target in added.items() if name not in self._built_in}
