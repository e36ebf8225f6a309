"""Words for what the reader has no label for, and would pass over: negations, numbers and further actors.

They can refuse a sentence or divide it between its actors. They never choose a manoeuvre.
"""

import re
from dataclasses import dataclass
from typing import NoReturn

from reindrive.config.errors import UserError
from reindrive.traffic.request import MAX_ACTORS, SUPPORTED


def _either(words: str) -> str:
    return f"(?:{'|'.join(words.split())})".replace("_", r"[\s-]")


NOUN = _either(
    "car vehicle sedan saloon suv taxi cab hatchback coupe jeep convertible limousine automobile driver motorist "
    "van minivan ambulance truck lorry pickup pick_up semi hgv tanker rig trailer wheeler bus minibus coach shuttle "
    "pedestrian person man woman child kid boy girl lady guy toddler teenager student tourist worker officer "
    "jaywalker jogger runner walker hiker someone somebody cyclist bicyclist bike bicycle biker rider courier"
)
ACTOR = rf"\b{NOUN}(?:[\s-]{NOUN})*\b(?!')"
UNLISTED_ACTOR = rf"^(?!.*{ACTOR}) *(?:an?|another) (?:[\w-]+ ){{0,2}}?[\w-]+(?= \w+[^s\W]s\b)"
"""A clause's subject, as in "a Tesla turns left"."""
EGO = (
    r"(?:us|me|(?:the )?(?:ego|av)(?: car| vehicle)?|(?:our|my|your|the (?:camera|host|self-driving)) (?:car|vehicle))"
)
HIT = _either(r"hit\w* crash\w* collid\w* collision contact clip\w* strik\w* touch\w* miss\w* accident")
IDLE = _either(
    r"signal\w* indicat\w* blinker\w* look\w* check\w* warn\w* yield\w* giv\w+_way notic\w* see\w* wait\w* reason "
    r"\w*lights? paying_attention care caring stop(?:ping)? brak(?:e|ing) slow(?:ing)?(?:_down)? hesitat\w*"
)
NOT = r"(?:(?:but |and )?(?:there is |with |for )?no|without|(?:but |and )?(?:do(?:es)?|did)(?: not|n't)|not|fails? to)"
AS_BY_DEFAULT = (
    rf"\b(?:{NOT} (?:even |ever |using )?(?:an? |any |its |the )?(?:turn |apparent )?(?:{IDLE}|{HIT})(?: or {IDLE})?"
    rf"|(?:nearly|almost) {HIT})\b(?:(?: into| with| for| to)? (?:{EGO}|it)\b)?"
)
"""Denials of what no scenario does unasked. They are taken out, so that the reader cannot read them as requests."""
BACKDROP = (
    r"\b(?:(?:from behind|(?:from )?between) (?:[\w-]+ ){0,3}?"
    r"|(?:behind|next to|beside|past|near) (?:[\w-]+ ){0,3}?(?:parked|stopped|stationary) (?:\w+ )?)"
    rf"{NOUN}(?:e?s)?\b|\b(?:with|pushing|walking) (?:an?|his|her|their) (?:dog|stroller|pram|bike|bicycle|umbrella)\b"
    rf"|\b(?:red|white|black|blue|silver|gr[ae]y|green|yellow|orange)(?= (?:\w+ )?{NOUN}\b)(?! light)"
)
"""What only sets the stage or gives a look. The motion is right without it."""
NO_ACTOR = (
    rf"\b(?:{EGO}|(?:in front|ahead) of the (?:car|vehicle)(?! ahead| in front)"
    r"|(?:on|riding) (?:an?|his|her|their) (?:e-)?(?:bike|bicycle)|(?:bus|bike|bicycle|taxi) (?:lane|path|rank)"
    r"|(?:an?|the|its) (?:bus stop|car park)|(?:at|on|over|near|for|across|uses|using) (?:an?|the) pedestrian crossing"
    r"|(?:drop|let|pick)\w* (?:up |off )?(?:someone|somebody))\b"
)
JOINING = _either(
    r"and(?!_right\b|_left\b|_forth) then but while whilst as when before after until meanwhile so followed_by "
    "only_to at_the_same_time"
)
REWORDED = {"\N{RIGHT SINGLE QUOTATION MARK}": "'", r"\bnot moving\b": "standing still", AS_BY_DEFAULT: ""}
REWORDED[r"\b(pull\w* over) on\b"] = r"\1 to"  # which the reader would take for rolling over
BETWEEN_CLAUSES = rf"[,;:.!?]|\b{JOINING}\b"
LIMITS = {
    "says what does not happen; say only what does": (
        r"\b(?:not|no|never|neither|nor|none|nobody|nothing|cannot|without|instead of|rather than|almost|nearly"
        r"|\w+n't|(?:do|does|did|is|wo|ca)nt|(?:fail|refus|declin|pretend|threaten|forget)\w* to|about to|refrain\w*"
        r"|avoid\w* \w+ing|abort\w*|cancel\w*|gives? up|changes? (?:its|his|her|their) mind)\b(?: [\w-]+){0,2}"
    ),
    "leaves open what happens; say one thing": r"\b(?:if|unless|either|or|might|maybe)\b(?: [\w-]+){0,2}",
    "is a figure, which the model cannot meet; leave it out, and set it in the file's keyframes": (
        r"\b(?:\d+(?:[.,]\d+)?|one|two|three|four|five|six|eight|ten|fifteen|twenty|thirty|forty|fifty|sixty)[\s-]*"
        r"(?:km/?h|kph|mph|m/s|m|met(?:re|er)s?|kilomet\w+|miles|f(?:ee)?t|yards|s|secs?|seconds?|lanes|times)\b"
        r"|\btwice\b"
    ),
    "is several actors; name each of at most two, with what it does": (
        rf"\b(?:{NOUN}e?s|lorries|people(?! carrier)|children|men|women|crowd|group|convoy|queue)\b"
    ),
    "is no kind of actor that the model has": (
        r"\b(?:motor[\s-]?(?:bike|cycle|cyclist)|moped|scooter|tram|train|tractor(?![\s-]trailer)|forklift|skateboarder"
        r"|wheelchair|animal|dog(?! walker)|cat|deer|cow|horse|sheep)s?\b"
    ),
    "is no manoeuvre that the model has": (
        r"\b(?:spin\w*|spun|flip\w*|overturn\w*|rollover|(?:roll|tip)\w* over(?! the| our| to| into)|jack-?knif\w*"
        r"|explod\w*|(?:catch\w*|on) fire|los\w+ control|tailgat\w*|open\w* (?:\w+ )?door"
        r"|\w+ back (?:in)?to (?:its|the) \w+"
        rf"|rear-?end\w* {EGO}|{HIT} (?:into )?{EGO} from behind|into the (?:back|rear) of {EGO})\b"
    ),
    "is a collision with something other than the ego": (
        rf"\b(?:{HIT}|(?:smash|slam|run|plough|plow)\w*) (?:into |with )?(?:an?|the) (?:\w+ )?"
        r"(?:wall|tree|pole|post|barrier|guardrail|kerb|curb|building|ditch|fence|median|cone)\b"
    ),
    "is a second manoeuvre, and an actor makes one": r"\bthen (?:back )?(?:to the )?(?:left|right) *(?:[,.]|$)",
    "is a manoeuvre of the ego's": (
        rf"(?:^|{BETWEEN_CLAUSES}) *(?:we|i|{EGO})(?:'re|'m| are| am| is| \w+ly)* (?:(?:turn|swerv|revers|accelerat|"
        r"merg|chang|overtak|pass)(?:e|es|s|ing)?|speed\w* up|pull\w* (?:out|over)|cut\w* in|mak\w+ a)\b"
    ),
}


@dataclass(frozen=True)
class Sentence:
    text: str
    """For the reader."""
    parts: list[list[str]]
    """For each actor that it is seen to name, the clauses about it."""
    left_out: list[str]

    @staticmethod
    def of(text: str) -> "Sentence":
        """Refuse a sentence that says more than a scenario could show."""
        for pattern, words in REWORDED.items():
            text = " ".join(re.sub(pattern, words, text, flags=re.I).split())
        bare = _blanked(NO_ACTOR, staged := _blanked(BACKDROP, text))
        for cause, pattern in LIMITS.items():
            if found := re.search(pattern, staged if EGO in pattern else bare, re.I):
                refuse(text[found.start() : found.end()].strip(",;:.!? "), cause)
        return Sentence(text, _parts(text, bare), re.findall(BACKDROP, text, re.I))


def refuse(words: str, cause: str) -> NoReturn:
    raise UserError(f'"{words}" {cause}. {SUPPORTED}')


def _blanked(pattern: str, text: str) -> str:
    """Of the same length, so that a place in one is a place in the other."""
    return re.sub(pattern, lambda found: "_" * len(found[0]), text, flags=re.I)


def _parts(text: str, bare: str) -> list[list[str]]:
    breaks = [0, *(end for found in re.finditer(BETWEEN_CLAUSES, bare, re.I) for end in found.span()), len(text)]
    parts: list[list[str]] = [[]]
    named: list[str] = []
    for first, end in zip(breaks[::2], breaks[1::2], strict=True):
        clause, whose = text[first:end].strip(), -1
        for found in re.finditer(f"{ACTOR}|{UNLISTED_ACTOR}", bare[first:end], re.I):
            before, noun = bare[first : first + found.start()].lower(), found[0].lower().strip()
            if named and re.search(r"\b(the|its|that|this) (same )?$", before) and noun in (*named, "driver", "rider"):
                whose = named.index(noun) if noun in named else -1
                continue
            if named and re.search(
                r"\w(?<!ly)(?<!\bis)(?<!\bby)(?<!left)(?<!right) (an?|the|another) ([\w-]+ ){0,3}$", before
            ):
                refuse(clause, "brings in a second actor; give it a clause of its own, with what it does near the ego")
            parts += [[]] * bool(named)
            named.append(noun)
        parts[whose] += [clause] * bool(clause)
    if len(named) > MAX_ACTORS:
        refuse(", ".join(named), f"are {len(named)} actors, and the model places {MAX_ACTORS} at most")
    return parts
