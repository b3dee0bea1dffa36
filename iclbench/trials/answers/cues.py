"""The words that show what a sentence does with a value: states it, doubts it, explains it or takes it back.

A value counts only where these words place it, so a way of stating it that is missing here leaves a reply
unreadable. A way of denying it that is missing here can be misread.
"""

import re


def _any(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


_IS = r"(?:\b(?:is|(?:would|should|must|will) be|ist|lautet|est|es|é|è)\b[ *_]{0,3}[:：]?|[:：=]|是|为|為|は)"
_ANSWER = r"(?:\b(?:answer|output|label|(?:correct|right|best) (?:option|choice)|antwort|réponse|respuesta|resposta"
_ANSWER += r"|risposta|ответ)\b|答案|答え|정답)"
# "The answer to this is", "**Label:**"
STATES = _any(rf"{_ANSWER}(?: (?:to|for|here)\b[^,:=\n]{{0,60}}?)?[ *_\"]{{0,3}}{_IS}")
# "B is the right answer"
STATES_AFTER = _any(
    r" is (?:correct|right|the (?:(?:correct|right|best|final) )?(?:answer|label|option|choice))"
    r"(?:\W{0,4}$|,? (?:because|since|as)\b)"
)
# A line that the answer follows on the next one.
ANNOUNCES = _any(rf"^[#* ]{{0,8}}((?:final )?{_ANSWER})[* ]{{0,3}}$")
# Any other word after which a value is asserted.
LINKS = _any(
    r"\b(?:is|are|was|be|(?<!such )(?<!\bis )(?<!['’]s )as"
    r"|equals?|equal to|gets?|got|gives?|giving|yields|makes|leaves|leaving|has|have"
    r"|(?:comes?|amounts?|belongs?|corresponds?) to|falls under|indicat(?:es|ing)|(?:label|call|rate) (?:it|this)"
    r"|total of|results? in|expresses|conveys|means|sounds|say|choose|pick|go with|ist|est|es)\b(?: us\b)?"
    r"|['’]s\b|(?<![<>!])=>?|(?<!\d)[:：]|[:：](?!\d)|[→≈是为]|->|\\approx"
)
# Words before a value that leave it as it is.
FILLER = _any(
    r"[\s*_:]*+(?:a|an|the|option|choice|letter|label|class|category|clearly|definitely|indeed|simply|just|exactly"
    r"|therefore|thus|hence|so|then|also|still|very|quite|strongly|overall|probably"
    r"|(?:most )?likely|about|approximately),? "
)

_REASON = r"because|since|as|which is(?! then)|due to|given|based on|not|rather than|instead of"
_GOES_ON = r"and|but|or|so|which|in|for|with|here|overall|sentiment|tone|review|label|class|category|although"
_AFTER_UNIT = r"to|on|at|per|each|every|after|during"
# Where a value can end.
BREAKS = _any(rf"(?<!\d)[,:]|[,:](?!\d)|[;(（，：—}}]|(?<=\))|\s[-–]\s|\s(?=(?:{_REASON}|{_GOES_ON})\b)|$")
BREAKS_AFTER_NUMBER = _any(rf"{BREAKS.pattern}|\s(?=(?:{_AFTER_UNIT})\b)")
EXPLAINS = _any(rf"[(（]|\b(?:{_REASON})\b")
ALTERNATIVE = _any(r"\W*+(?:(?:but|and) )?(?:or|maybe|perhaps|possibly|alternatively|unless|或)\b")

NEGATES = _any(
    r"\b(?:not|no|never|cannot|neither|nor|none|nothing|nobody|hardly|unable|unlikely|unsure|unclear|uncertain|doubt|disagree"
    r"|wrong|wrongly|incorrect|incorrectly|false|mistake|nicht|kein\w*|pas|não|non|не)\b|n['’]t\b|[不没非]|ない"
)
DENIES_NEXT = _any(r"(?:\bnot|\bnever|n['’]t)(?: be)?[ *$\\(]{0,5}\Z")
# After a value: "A is wrong", "positive in no way", "positive, but I disagree", "7 and a half".
REJECTS = _any(
    r"\b(?:is (?:wrong|incorrect|false)|in no|disagree|and a (?:half|third|quarter)|power)\b"
    r"|\bbut\b.{0,40}(?:\bnot|n['’]t) (?:sure|so|right)\b"
)
DISMISSES = _any(r"\W++(?:no|not|not really|wrong)\W*+$")
HEDGES = _any(r"\b(?:maybe|perhaps|possibly|might|may|could|can be|whether|either|or|if|unless|suppose|assum\w+)\b")
OTHER_EXAMPLE = _any(r"\b(?:(?:first|second|third|previous|other) example|example \d)")
CLAUSE_STARTS = _any(r"[,;，—]|:(?: |$)|\b(?:so|but|therefore|thus|hence)\b")
TAKES_BACK = _any(
    r"(?:^|[,;—(]|\bbut)\W{0,4}(?:wait|actually|oops|sorry|correction|no[,:]|i mean|on (?:second thought|reflection))"
    r"(?!\w)|^\W{0,4}(?:or|maybe|perhaps|alternatively)\b"
    r"|\b(?:that|this|it)(?:['’]s| is| was)(?: wrong| incorrect| a mistake|(?: not|n['’]t) (?:right|correct|it))\b"
)
REOPENS = _any(r"\b(?:(?:could|might|may|can)(?: \w+){0,2} be|should be|meant?|instead|answer)\b")
CONTRASTS = _any(r"\W{0,4}(?:but|however|yet|although|though|still|on the other hand|just kidding|not)\b")
CONCLUDES = _any(
    r"\b(?:so|therefore|thus|hence|then|overall|finally|final|last|in (?:conclusion|summary|all)|altogether|total"
    r"|result|left|remaining|step)\b|所以|因此|∴"
)
LEADS_ON = _any(rf"{CONCLUDES.pattern}|\b(?:which(?! is)|giving|leaving|making)\b")
REFERS_BACK = _any(r"\b(?:that|this|it)\b|^\W{0,4}\w+ing\b")
ADDRESSES_USER = _any(r"\b(?:i|me|my|please|sorry)\b")
_HEADED = re.compile(r"\W{0,8}\w[\w ]{0,20}[*_]{0,2}: [^=]*[^\W\d]{2}")  # "Puzzle: what is …"
DIGRESSES = _any(
    r"\b(?:for (?:example|instance)|e\.g|similarly|likewise|another|next (?:one|example)|note|check\w*|verif\w+"
    r"|otherwise|by the way|because|p\.s)\b|^\W{0,4}(?:if|had)\b"
)
# A number after one of these is an operand, a bound or a name.
GOVERNS = _any(
    r"(?:\b(?:of|by|to|from|than|least|most|over|under|above|below|plus|times|twice|double|half|root|sqrt|log|step"
    r"|example|except)|[-+*/×÷^√<>≤≥≠±({])\W{0,2}$"
)


def is_doubted(lead: str) -> bool:
    """Whether the clause that leads up to a value denies it, only entertains it, or is about something else."""
    clause = CLAUSE_STARTS.split(lead)[-1]
    return bool(NEGATES.search(clause) or HEDGES.search(clause) or OTHER_EXAMPLE.search(clause))


def is_headed(text: str) -> bool:
    """Whether a sentence opens with a heading that could begin another example."""
    heading = text.partition(":")[0]
    return bool(_HEADED.match(text)) and not (CONCLUDES.search(heading) or STATES.search(f"{heading}:"))
