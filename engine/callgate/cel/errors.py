"""How an expression fails. A model may read these messages, so they stay short whatever the values."""

_MAX_QUOTE = 60
_MAX_FOREIGN_MESSAGE = 500


class CelError(ValueError):
    """An expression cannot be compiled, or has no value for these variables."""


class LimitError(CelError):
    """An expression did too much work. Unlike other errors, `||`, `&&`, `all` and `exists` never overlook it."""


def quote(text: object) -> str:
    """A value or some source in backticks, cut short if it is long."""
    # Writing out an int takes quadratic time.
    whole = "..." if isinstance(text, int) and text.bit_length() > 4 * _MAX_QUOTE else str(text)
    return f"`{whole}`" if len(whole) <= _MAX_QUOTE else f"`{whole[:_MAX_QUOTE]}...`"


def as_cel_error(error: Exception) -> CelError:
    """Generated code reads plain dicts and attributes, so it meets Python's own errors too."""
    if isinstance(error, CelError):
        return error
    if isinstance(error, KeyError) and error.args:
        return CelError(f"the key {quote(error.args[0])} is missing")
    if isinstance(error, RecursionError):
        return CelError("a value is nested too deeply")
    return CelError(str(error)[:_MAX_FOREIGN_MESSAGE] or type(error).__name__)


def postpone(earlier: Exception | None, error: Exception) -> Exception:
    """The error to raise if no later operand settles the result."""
    if isinstance(error, LimitError):
        raise error
    return error.with_traceback(None) if earlier is None else earlier


def unless_failed(bound: object) -> object:
    """The value of a `cel.bind` variable, which holds the error if working it out failed."""
    if isinstance(bound, Exception):
        raise bound.with_traceback(None)
    return bound
