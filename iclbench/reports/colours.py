"""One colour for each thing, in all the figures of a run."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

# From Okabe and Ito's and Paul Tol's palettes, which stay distinct under colour blindness.
CLEAN, WRONG, NEUTRAL = "#0072B2", "#D55E00", "#7A8B99"
OTHERS = ("#009E73", "#AA4499", "#DDAA33", "#332288", "#999999", "#882255", "#88CCEE", "#000000")
# Blue and orange mean these, and nothing else.
RESERVED = {"clean": CLEAN, "corrupted": WRONG, "one wrong": WRONG, "one wrong example": WRONG}


def assign_colours(legends: Iterable[Sequence[str]]) -> dict[str, str]:
    """A colour for each label. Labels that share a legend get different ones, for as long as there are any left.

    Where that allows, labels that begin with the same word get the same, as `random` and `random heads` do.
    """
    neighbours: dict[str, set[str]] = {}
    for legend in legends:
        for label in legend:
            neighbours.setdefault(label, set()).update(legend)
    family_sizes = Counter(map(_first_word, neighbours))
    family_colours: dict[str, str] = {}
    colours = dict(RESERVED)
    for label in sorted(neighbours, key=lambda label: -family_sizes[_first_word(label)]):
        if label not in colours:
            taken = [colours[other] for other in neighbours[label] if other in colours]
            preferred = family_colours.get(_first_word(label), OTHERS[0])
            colours[label] = min((preferred, *OTHERS), key=taken.count)
            family_colours.setdefault(_first_word(label), colours[label])
    return colours


def _first_word(label: str) -> str:
    return re.split("[ ,]", label)[0]
