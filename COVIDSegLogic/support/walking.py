"""Go through a folder's files, at any depth and through symbolic links."""

from collections.abc import Callable, Iterator
from pathlib import Path


def folders_under(
    top: Path,
    is_left_out: Callable[[Path], bool] = lambda folder: False,
    on_error: Callable[[OSError], None] | None = None,
) -> Iterator[tuple[Path, list[Path]]]:
    """Each folder with its files, in order. A folder that two ways lead to comes once, so a loop of links ends."""
    seen = set()
    for here, folders, names in top.walk(on_error=on_error, follow_symlinks=True):
        if (real := here.resolve()) in seen:
            folders.clear()
            continue
        seen.add(real)
        # Real folders before links, so that a folder keeps its own name.
        folders[:] = sorted(
            (name for name in folders if not is_left_out(here / name)),
            key=lambda name: ((here / name).is_symlink(), name),
        )
        yield here, [here / name for name in sorted(names)]
