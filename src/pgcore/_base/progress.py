from collections.abc import Callable, Iterator
from contextlib import contextmanager

from . import checks as check


@contextmanager
def progress_bar(episodes: int, show: bool | None) -> Iterator[Callable[[int, float | None], None]]:
    """Yield a function that takes the episodes just used, and their mean return.

    `show=None` means on terminals."""
    from tqdm import tqdm  # slow to import, and only learning needs it

    hide, delay = (None, 0.5) if show is None else (not check.flag("progress", show), 0.0)
    with tqdm(total=episodes, unit=" episodes", disable=hide, delay=delay) as bar:

        def report(used: int, mean_return: float | None) -> None:
            if mean_return is not None and not bar.disable:
                bar.set_postfix_str(f"return {mean_return:.4g}", refresh=False)
            bar.update(used)

        yield report
