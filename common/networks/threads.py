"""How many threads a network gets in the caller's own process."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from ..records import Spaces


@contextmanager
def threads_for(spaces: Spaces) -> Iterator[None]:
    """One for a small network, which gains nothing from more and crawls if a core is taken."""
    before = torch.get_num_threads()
    torch.set_num_threads(before if spaces.is_image else 1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
