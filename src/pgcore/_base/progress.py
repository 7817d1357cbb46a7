from collections.abc import Callable, Iterator
from contextlib import contextmanager

from . import checks as check


@contextmanager
def progress_bar(
    total: int, show: bool | None, unit: str = "episodes"
) -> Iterator[Callable[[int, float | None], None]]:
    """Yield a function that takes how much was just used, and the mean return that it earned.

    `show=None` means on terminals."""
    from tqdm import tqdm  # slow to import, and only learning needs it

    hide, delay = (None, 0.5) if show is None else (not check.flag("progress", show), 0.0)
    with tqdm(total=total, unit=f" {unit}", disable=hide, delay=delay) as bar:

        def report(used: int, mean_return: float | None) -> None:
            if mean_return is not None and not bar.disable:
                bar.set_postfix_str(f"return {mean_return:.4g}", refresh=False)
            bar.update(used)

        yield report
