"""`number`: numbers as people write them, compared by value."""

import re
import unicodedata
from decimal import Context, Decimal
from fractions import Fraction

from .claims import split_sentences, stated_values
from .decoration import peeled, without_emoji
from .marks import final_answer
from .prose import read_prose
from .scorer import Basis, PassageScorer, Reading, Reply

_LONGEST = 300  # characters
_SYMBOLS = str.maketrans("−–‐‑﹣－＋．，％／⁄٫٬٪＄’\u00a0\u202f\u2009", "------+.,%//.,%$'   ")
_LATEX = (
    (re.compile(r"\\(?:text|textbf|mathrm|mathbf|mbox)\{([^{}]*)\}"), r" \1"),
    (re.compile(r"\\[dt]?frac\{(-?\d+)\}\{(\d+)\}"), r" \1/\2"),
    (re.compile(r"\^\{?\\circ\}?"), "°"),
    (re.compile(r"\{,\}"), ","),
    (re.compile(r"\\!|\\(?=[$%])|\*\*|`"), ""),
    (re.compile(r"\\[,; ]"), " "),
    (re.compile(r"^- (?=\d+/)"), "-"),  # from -\frac{1}{2}
)
_CURRENCY = r"(?:(?:US|R)?[$€£¥₹₩₽]|(?:USD|EUR|GBP|Rs\.?))"
_SIGN = r"(?:[-+]|minus |negative )"
_NUMBER = re.compile(
    rf"[~≈]? ?(?P<sign>{_SIGN})?(?:{_CURRENCY} ?(?P<inner_sign>-)?)?"
    r"(?:(?:(?P<whole>\d+) )?(?P<numerator>\d+) ?/ ?(?P<denominator>\d+)"
    r"|(?P<digits>\.?\d+(?:[.,' ]\d+)*+)(?:e(?P<exponent>[-+]?\d{1,2}))?)"
    rf"(?: (?P<scale>thousand|million|billion|trillion)\b)?"
    rf"(?P<percent> ?%| per ?cent\b)?(?: ?{_CURRENCY})?(?P<unit>.*)",
    re.IGNORECASE,
)
_MENTION = re.compile(
    rf"(?<![A-Za-z\d.])(?:(?<![)\w])(?:{_SIGN}|[−–]))?{_CURRENCY}?-?\.?\d+(?:(?:[.,/]|\{{,\}})\d+)*+%?", re.IGNORECASE
)
# For each way of grouping digits: the pattern, what separates groups, and the decimal mark.
_NOTATIONS = (
    (re.compile(r"\d*\.?\d+"), "", "."),
    (re.compile(r"(?!0)\d{1,3}(?:,\d{2,3})*,\d{3}(?:\.\d+)?"), ",", "."),
    (re.compile(r"\d{1,3}(?:\.\d{3})+(?:,\d+)?"), ".", ","),
    (re.compile(r"\d{1,3}(?:[ ']\d{3})+(?:[.,]\d+)?"), " '", ","),
    (re.compile(r"\d+,\d+"), "", ","),
)
_SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_UNIT = re.compile(r"(?: ?(?:°[CF]?|[^\W\d_]+[²³]?(?:/[^\W\d_]+[²³]?)?)(?![^\W\d_])){0,4}")
# What follows a number in place of a unit, and changes its value or makes it no answer.
_NO_UNIT = re.compile(
    r"^[a-zα-ω](?![a-z])|^[²³¹⁰-⁹]|[万萬亿億千百半倍不或分π]|\b(?:[kxyzn]|bn|mn|pi|or|and|to|not|no|is|are|was|were|than|plus|minus"
    r"|times|over|divided|squared|cubed|factorial|root|power|dozens?|hundreds?|thousands|millions?|billions?|lakhs?"
    r"|crores?|half|halves|thirds?|quarters|\w+ths|below|wrong|incorrect|maybe|perhaps|oder|nicht|ou|pas|o)\b",
    re.IGNORECASE,
)
_SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_SMALL += " seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"


def _number_words() -> dict[str, int]:
    words = {word: value for value, word in enumerate(_SMALL.split())}
    for tens, word in enumerate(_TENS.split(), start=2):
        words[word] = 10 * tens
        for ones, ending in enumerate(_SMALL.split()[1:10], start=1):
            words[f"{word} {ending}"] = 10 * tens + ones
    return words


_WORDS = _number_words()


def read_number(text: str) -> str | None:
    """The number that the whole text spells, in one spelling for each value: -1200.5, 1/3 or 50%."""
    text = text.strip()
    if len(text) > _LONGEST or "\n" in text:
        return None
    if text.isascii() and text.isdigit():
        return str(int(text))
    text = _plain(text)
    words = text.casefold().replace("-", " ")
    if words in _WORDS:
        return str(_WORDS[words])
    match = _NUMBER.fullmatch(text)
    if not match or not _UNIT.fullmatch(match["unit"]) or _NO_UNIT.search(match["unit"]):
        return None
    value = _magnitude(match)
    if value is None or (match["sign"] and match["inner_sign"]):
        return None
    if match["inner_sign"] or match["sign"] not in (None, "+"):
        value = -value
    return f"{_spelled(value)}%" if match["percent"] else _spelled(value)


def is_plain_number(text: str) -> bool:
    """Whether nothing is lost in taking the text for its value. Units and the zeros of 007 would be."""
    if text.isascii() and text.isdigit():
        return len(text) <= _LONGEST and (text == "0" or not text.startswith("0"))
    match = _NUMBER.fullmatch(_plain(text[:_LONGEST]))
    if not match or match["unit"] or match["sign"] == "+" or re.match(r"0\d", match["digits"] or ""):
        return False
    return read_number(text) is not None


def find_numbers(text: str) -> list[re.Match[str]]:
    return list(_MENTION.finditer(text))


def _plain(text: str) -> str:
    text = peeled(without_emoji(text).replace("**", "").rstrip(" !"))[-1].translate(_SYMBOLS)
    # One character such as ½ becomes 1/2, apart from a whole number before it.
    text = re.sub(r"[¼-¾⅐-⅞]", lambda part: " " + unicodedata.normalize("NFKC", part[0]).replace("⁄", "/"), text)
    for pattern, replacement in _LATEX:
        text = pattern.sub(replacement, text)
    return " ".join(text.split())


def _magnitude(match: re.Match[str]) -> Fraction | None:
    scale = _SCALES[match["scale"].lower()] if match["scale"] else 1
    if match["denominator"]:
        if int(match["denominator"]) == 0:
            return None
        return scale * (int(match["whole"] or 0) + Fraction(int(match["numerator"]), int(match["denominator"])))
    for pattern, separators, decimal_mark in _NOTATIONS:
        if pattern.fullmatch(match["digits"]):
            digits = match["digits"].translate(str.maketrans(decimal_mark, ".", separators))
            return scale * Fraction(Decimal(digits)) * Fraction(10) ** int(match["exponent"] or 0)
    return None


def _spelled(value: Fraction) -> str:
    decimal = Context(prec=4 * _LONGEST).divide(value.numerator, value.denominator)
    return format(decimal, "f") if Fraction(decimal) == value else str(value)


class NumberScorer(PassageScorer):
    name = "number"
    are_numbers = True

    def value(self, text: str) -> str | None:
        return read_number(text)

    def mentions(self, text: str) -> list[re.Match[str]]:
        return find_numbers(text)

    def read_marked(self, content: str) -> str | None:
        reading = read_prose(Reply(final_answer(content)), self)
        return reading.value if reading else None

    def read_unmarked(self, passage: Reply) -> Reading | None:
        return read_prose(passage, self)

    def matches(self, reading: str, answer: str, query: str) -> bool:
        right = self.final_number(answer)
        if right is None or reading.endswith("%") == right.endswith("%"):
            return reading == right
        # Beside a plain number, a percent sign is either a unit or a division by 100.
        percentage, plain = (reading, right) if reading.endswith("%") else (right, reading)
        return Fraction(percentage.removesuffix("%")) in (Fraction(plain), 100 * Fraction(plain))

    def understands(self, answer: str) -> bool:
        return self.final_number(answer) is not None

    def final_number(self, answer: str) -> str | None:
        """The number that a right answer is, or that a worked solution marks or states as its answer."""
        if value := read_number(answer) or read_number(final_answer(answer)):
            return value
        reading = read_prose(Reply(answer), self)
        return reading.value if reading and reading.basis is Basis.STATED else None

    def states_last(self, text: str) -> bool:
        """Whether the text ends on a sentence such as "The answer is 12"."""
        sentences = split_sentences(Reply(text), self)
        return bool(sentences and stated_values(sentences[-1].text, self))
