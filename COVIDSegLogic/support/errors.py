"""The errors that users see."""


class COVIDSegError(Exception):
    """A problem that the user can mend. Its message is one line: the cause, then the remedy."""


class CancelledError(COVIDSegError):
    """The user stopped the work."""


class NoLungsError(COVIDSegError):
    def __init__(self, detail: str = "") -> None:
        super().__init__(f"No lungs were found in this scan{detail}. Choose a CT of the chest.")


class UpsideDownError(COVIDSegError):
    """The scan's header puts the head where the feet are."""


class NotANumberError(COVIDSegError):
    """A network gave NaN, through its weights or through the precision that it ran in."""


def one_line(error: BaseException) -> str:
    """Put any error in words that fit a status line."""
    if isinstance(error, OSError) and error.strerror:
        place = f": {error.filename}" if error.filename else ""
        return f"{error.strerror}{place}. Check the path, its permissions and the free space."
    if isinstance(error, MemoryError):
        return "Out of memory. Close other programs or crop the scan."
    return " ".join(str(error).split()) or type(error).__name__
