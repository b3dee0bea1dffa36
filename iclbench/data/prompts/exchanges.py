"""Tells a prompt's examples from the talk around them, such as "Ready?" and "Understood."."""

import re
from collections.abc import Collection, Sequence

from ...trials.episode import FEWEST_SHOTS
from ...trials.turns import PLACEHOLDER
from ..examples import fold
from ..formats.grid import SENTENCE_ENDS
from .prompt_file import PromptFile

ACKNOWLEDGEMENT = re.compile(
    r"(i )?(understood|understand|ok|okay|sure|got it|ready|will do|noted|certainly|of course|alright)($|[.,!])",
    re.IGNORECASE,
)


def example_places(prompt: PromptFile, answers: Collection[str]) -> tuple[int, ...]:
    """The index of each example's user turn. `answers` are the test rows'."""
    known = {fold(answer) for answer in answers}
    places = list(prompt.places)
    replies = {place: prompt.messages[place + 1].content.strip() for place in places}
    unknown = [place for place in places if fold(replies[place]) not in known]

    # If every turn begins with "Sure!", that is how the examples answer.
    acknowledgements = [place for place in unknown if ACKNOWLEDGEMENT.match(replies[place])]
    if len(acknowledgements) < len(places) / 2:
        places = [place for place in places if place not in acknowledgements]

    phrases = _fixed_phrases(prompt.query)
    unlike_query = [place for place in places if not any(text in prompt.messages[place].content for text in phrases)]
    if len(unlike_query) < len(places):
        return _without_odd_ends(places, unlike_query)
    # The users' turns have no wording to go by, but a sentence stands out among bare answers.
    return _without_odd_ends(places, [place for place in unknown if replies[place].endswith(SENTENCE_ENDS)])


def _fixed_phrases(query: str) -> list[str]:
    """The words that the query turn puts around a row's text, such as `Message:`."""
    lines = PLACEHOLDER.sub("\n", query).splitlines()
    return [line.strip() for line in lines if re.search(r"\w", line)]


def _without_odd_ends(places: Sequence[int], odd: Collection[int]) -> tuple[int, ...]:
    """Talk comes before the examples or after them. If odd exchanges are among the rest, the examples just vary."""
    usual = [place for place in places if place not in odd]
    if len(usual) < max(FEWEST_SHOTS, len(odd)) or any(usual[0] < place < usual[-1] for place in odd):
        return tuple(places)
    return tuple(usual)
