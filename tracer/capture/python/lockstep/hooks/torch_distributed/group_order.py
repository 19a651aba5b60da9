"""Notes each new_group, on members and others alike. PyTorch matches these calls between ranks by counting them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from lockstep import _capture

if TYPE_CHECKING:
    from lockstep._capture import ScriptSite

# A group that only its members make has a hash for its name, and takes no number.
_LONGEST_NUMBER = 9


def _runs_of(ranks: Sequence[int]) -> list[int]:
    """A first rank, a step and a count for each."""
    runs: list[int] = []
    for index, rank in enumerate(ranks):
        step = rank - ranks[index - 1]
        if runs and (runs[-1] == 1 or runs[-2] == step):
            runs[-2:] = step, runs[-1] + 1
        else:
            runs += rank, 0, 1
    return runs


def note_group(world: str, own_rank: int, name: str, ranks: Sequence[int], script_site: ScriptSite | None) -> None:
    if name.isdigit() and len(name) <= _LONGEST_NUMBER:
        _capture.observe("group_made", [world], [int(name), own_rank, *_runs_of(ranks)], script_site)
