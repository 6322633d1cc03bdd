"""Help pages without Python's type names, which typer shows for switches and arguments."""

from typing import Any

from typer.core import TyperArgument, TyperCommand, TyperGroup


def _without_type_names(parameters: list[Any]) -> list[Any]:
    for each in parameters:
        if isinstance(each, TyperArgument):
            each.display_type_rich = lambda ctx: None  # type: ignore[method-assign]
            each.get_usage_pieces = lambda ctx, name=each.metavar: [name]  # type: ignore[method-assign,misc]
        elif each.is_flag:
            each.metavar = ""
    return parameters


class Command(TyperCommand):
    """Give it as `cls` to each command."""

    def get_params(self, ctx: Any) -> list[Any]:
        return _without_type_names(super().get_params(ctx))


class Group(TyperGroup):
    """Give it as `cls` to each group of commands."""

    def get_params(self, ctx: Any) -> list[Any]:
        return _without_type_names(super().get_params(ctx))
