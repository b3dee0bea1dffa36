"""Reads a label or a number from prose: what the reply states as its answer, or else what it concludes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from . import cues
from .claims import (
    Sentence,
    Values,
    is_question,
    linked_value,
    mentioned_values,
    split_sentences,
    stated_values,
    value_at,
)
from .scorer import Basis, Reading, Reply, only

READ_AT_EACH_END = 20_000  # characters of a very long reply
_NEARBY = 20  # characters
_SIGN_OFF = 2  # sentences such as "I hope this helps" that may follow a conclusion


@dataclass(frozen=True, slots=True)
class Claim:
    value: str
    place: int  # of its sentence


def read_prose(reply: Reply, values: Values) -> Reading | None:
    if not reply.cut_off and (value := values.value(reply.text)):
        return Reading(value, Basis.STATED)
    if len(reply.text) > 2 * READ_AT_EACH_END:
        opening, ending = reply.text[:READ_AT_EACH_END], reply.text[-READ_AT_EACH_END:]
        reply = replace(reply, text=f"{opening}…\n…{ending}")
    return _Prose(split_sentences(reply, values), reply, values).read()


class _Prose:
    def __init__(self, sentences: Sequence[Sentence], reply: Reply, values: Values) -> None:
        self.sentences, self.reply, self.values = sentences, reply, values
        self.stated: list[Claim] = []  # "The answer is 12."
        self.linked: list[Claim] = []  # "That makes 12."
        self.leading: list[Claim] = []  # "12, because …"
        for place, sentence in enumerate(sentences):
            if is_question(sentence.text):
                continue
            self.stated += [Claim(value, place) for value in stated_values(sentence.text, values)]
            if value := value_at(sentence.text, 0, values):
                self.leading.append(Claim(value, place))
            elif value := linked_value(sentence.text, values):
                self.linked.append(Claim(value, place))

    def read(self) -> Reading | None:
        is_list = len({claim.value for claim in self.leading}) > 1  # such as the options, gone through one by one
        first = self.leading[0] if self.leading and self.leading[0].place == 0 and not is_list else None
        if self.stated:
            return Reading(self._stated_answer(first), Basis.STATED)
        if first and self._fills_line(first):
            return Reading(self._unless_withdrawn(first), Basis.STATED)
        if self.reply.cut_off:  # whatever came last is a step of the reasoning
            return None
        claims = sorted(self.linked + ([] if is_list else self.leading), key=lambda claim: claim.place)
        if self.values.are_numbers:
            claims += self._closing_number(claims)
        if not claims:
            return None
        if first:
            return Reading(only({self._unless_withdrawn(first), claims[-1].value}), Basis.IMPLIED)
        return Reading(self._conclusion(claims), Basis.IMPLIED)

    def _stated_answer(self, first: Claim | None) -> str | None:
        claims = [first, *self.stated] if first else self.stated
        last = claims[-1]
        rivals = [claim for claim in claims if claim.value != last.value]
        if rivals and not self._supersedes(last, rivals[-1]):
            return None
        return self._unless_withdrawn(last)

    def _supersedes(self, claim: Claim, earlier: Claim) -> bool:
        """Whether a claim is the same question's later word, and not an aside or the answer to another."""
        since = [sentence.text for sentence in self.sentences[earlier.place + 1 : claim.place + 1]]
        if not since or cues.DIGRESSES.search(since[-1].partition(" because ")[0]):
            return False
        if any(cues.TAKES_BACK.search(text) for text in since) and not cues.HEDGES.search(since[-1]):
            return True
        asks_anew = any(self._asks_anew(text) for text in since)
        return not asks_anew and bool(cues.CONCLUDES.search(since[-1]))

    def _asks_anew(self, text: str) -> bool:
        """Whether a sentence poses another problem, where it might only restate the query or a step of it."""
        if self.reply.query and self.reply.query in text:
            return False
        is_step = self.values.are_numbers and not self.values.mentions(text)
        return cues.is_headed(text) or (is_question(text) and not is_step)

    def _unless_withdrawn(self, claim: Claim) -> str | None:
        """The claim's value, if the rest of the reply lets it stand."""
        later = {other.place: other.value for other in (*self.leading, *self.linked) if other.place > claim.place}
        # "For 2 and 5 the answer is 10" may be about an example, and then any later result is a rival.
        lead = cues.STATES.split(self.sentences[claim.place].text)[0]
        is_qualified = bool(set(mentioned_values(lead, self.values)) - {claim.value})
        stands = True
        for place in range(claim.place + 1, len(self.sentences)):
            text = self.sentences[place].text
            concludes = is_qualified or (cues.CONCLUDES.search(text) and not cues.DIGRESSES.search(text))
            concludes_otherwise = place in later and concludes
            reopens = cues.REOPENS.search(text) and set(mentioned_values(text, self.values)) - {claim.value}
            if later.get(place) == claim.value:
                stands = True
            elif cues.TAKES_BACK.search(text) or concludes_otherwise or reopens:
                stands = False
        return claim.value if stands else None

    def _conclusion(self, claims: Sequence[Claim]) -> str | None:
        """The last claim, if the reply ends on it and the others lead up to it."""
        last = claims[-1]
        after = [sentence.text for sentence in self.sentences[last.place + 1 :]]
        if any(self._unsettles(text, last) for text in after):
            return None
        if self.values.are_numbers and len(after) > _SIGN_OFF:
            return None
        rivals = [claim for claim in claims if claim.value != last.value]
        if not rivals:
            return last.value
        rival = rivals[-1]
        arrival = next((claim for claim in claims if claim.place > rival.place), last)  # `last` may only repeat it
        for claim in (arrival, last):
            if self._supersedes(claim, rival) or self._builds_on(claim, rival):
                return last.value
        return None

    def _unsettles(self, text: str, claim: Claim) -> bool:
        """Whether a later sentence, which asserts nothing, shows that the claim wasn't the end of the matter."""
        if cues.TAKES_BACK.search(text) or cues.STATES.search(text) or cues.CONTRASTS.match(text):
            return True
        if self.values.are_numbers and cues.NEGATES.search(text):
            return True
        for mention in self.values.mentions(text):
            is_denied = cues.NEGATES.search(text[max(mention.start() - _NEARBY, 0) : mention.start()])
            if self.values.value(mention[0]) != claim.value and not is_denied:
                return True
        return False

    def _builds_on(self, claim: Claim, earlier: Claim) -> bool:
        """Whether a number is the next step of the same calculation."""
        sentence = self.sentences[claim.place]
        since = " ".join(other.text for other in self.sentences[earlier.place + 1 : claim.place + 1])
        if not self.values.are_numbers or cues.DIGRESSES.search(since) or cues.DIGRESSES.search(sentence.text):
            return False
        runs_on = sentence.line == self.sentences[earlier.place].line and bool(cues.REFERS_BACK.search(sentence.text))
        return earlier.value in mentioned_values(since, self.values) or (runs_on and "?" not in since)

    def _closing_number(self, claims: Sequence[Claim]) -> list[Claim]:
        """The number in a closing sentence such as "So she sold 72 clips", which no word links it to."""
        places = [place for place, sentence in enumerate(self.sentences) if self.values.mentions(sentence.text)]
        if not places or (claims and claims[-1].place >= places[-1]):
            return []
        place, text = places[-1], self.sentences[places[-1]].text
        if is_question(text) or text.endswith(":") or cues.STATES.search(text):
            return []
        if cues.NEGATES.search(text) or cues.HEDGES.search(text) or cues.ADDRESSES_USER.search(text):
            return []
        mentions = self.values.mentions(text)
        if len(mentions) > 1:
            # It repeats the last result, among numbers that the query gave.
            new = set(mentioned_values(text, self.values)) - set(mentioned_values(self.reply.query, self.values))
            return [Claim(claims[-1].value, place)] if claims and new == {claims[-1].value} else []
        value = value_at(text, mentions[0].start(), self.values)
        lead = text[: mentions[0].start()]
        if not value or len(lead.split()) < 2 or cues.GOVERNS.search(lead[-_NEARBY:]):  # not "Error 500"
            return []
        repeats = bool(claims) and claims[-1].value == value
        return [Claim(value, place)] if repeats or len(places) == 1 or cues.CONCLUDES.search(text) else []

    def _fills_line(self, claim: Claim) -> bool:
        sentence = self.sentences[claim.place]
        alone = sum(other.line == sentence.line for other in self.sentences) == 1
        return alone and self.values.value(sentence.text) is not None
