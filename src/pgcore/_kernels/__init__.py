"""The compiled kernels. Importing from here gives the fastest build that the processor runs."""

import os
from pathlib import Path

from .cpu import supported_builds

SUPPORTED_BUILDS = [name for name in supported_builds() if Path(__file__).with_name(name).is_dir()]
BUILD = os.environ.get("PGCORE_CPU") or SUPPORTED_BUILDS[-1]
if BUILD not in SUPPORTED_BUILDS:
    raise ImportError(
        f"PGCORE_CPU must be one of {', '.join(SUPPORTED_BUILDS)} on this processor, got {BUILD!r}."
    )

__path__.insert(0, str(Path(__file__).with_name(BUILD)))
