"""Messages for a caller of the Python functions, who has arguments and no flags."""

import functools
import re
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from scitool.core.errors import ScitoolError, wording
from scitool.core.wording import naming_arguments

Parameters = ParamSpec("Parameters")
Returned = TypeVar("Returned")

# In order. First come the flags that have no argument of their name.
_REWORDINGS = {
    r"--frames \d+ --first-pattern (\d+)": r"numpy.roll(mask, -\1, 0) as the mask",
    r"--frames and --first-pattern": "which patterns the mask holds",
    r"Lower --frames or --first-pattern": "Give more patterns",
    r"--frames (\d+)": r"a mask of \1 patterns",
    r"--frames, the number": "a mask of the patterns",
    r"--first-pattern": "the mask's first pattern",
    r"Give --white-level (\S+)": r"Give numpy.ma.masked_greater_equal(meas, \1)",
    r"own truth with --truth": "own truth",
    r"give the factor with --scale": "multiply the frames by that factor",
    r"Add --bgr for a BGR truth": "Give truth[..., ::-1] for a BGR truth",
    r"--select (\w+)=(\w+) --select (\w+)=(\w+)": r'select={"\1": \2, "\3": \4}',
    r"--select (\w+)=(\w+)": r'select={"\1": \2}',
    r"Choose them with --take": "Give fewer to choose them",
    r"Give --dark": "Subtract a dark frame",
    r"--no-align": "align=False",
    r"--(align|deflicker|force|uncertainty)\b": r"\1=True",
    r"--effort (fast|best)\b": r'effort="\1"',
    r"--(method|device) (gap-tv|unrolled|stformer|sparse|cpu)\b": r'\1="\2"',
    r"--tv-weight\b": "`tv_weight`",
    r"--(bayer|device|effort|encoder|iterations|method|noise|peak|profile|scenery|select|weights)\b": r"`\1`",
}


def reworded(message: str) -> str:
    for flag, argument in _REWORDINGS.items():
        message = re.sub(rf"(?<!\S){flag}", argument, message)
    return message


def public(function: Callable[Parameters, Returned]) -> Callable[Parameters, Returned]:
    """Reword a function's errors and warnings."""

    @functools.wraps(function)
    def call(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Returned:
        token = wording.set(reworded)
        try:
            with naming_arguments():
                return function(*arguments, **keywords)
        except ScitoolError as error:
            error.args = (reworded(str(error)), *error.args[1:])
            raise
        finally:
            wording.reset(token)

    return call
