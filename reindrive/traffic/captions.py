"""Labelled captions, drawn from the grammar in wording.txt."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from random import Random

from reindrive.traffic.request import CRASHING, MANOEUVRES, ON_FOOT, PACED, Request, Role

CATEGORY_WEIGHTS = {"car": 5, "van": 2, "truck": 3, "bus": 2, "pedestrian": 2.5, "cyclist": 2}
MANOEUVRE_WEIGHTS = {"cut_in": 3.5, "drive": 3.5, "lane_change": 2, "overtake": 1.5, "turn": 1.5}
PAST = dict(
    pair.split(":")
    for pair in "be:was blow:blew buy:bought catch:caught come:came cut:cut do:did drive:drove eat:ate fall:fell "  # noqa: SIM905
    "fly:flew get:got go:went grow:grew hit:hit hold:held keep:kept lead:led leave:left lose:lost make:made put:put "
    "ride:rode run:ran set:set shoot:shot sit:sat slide:slid speed:sped spin:spun stand:stood strike:struck let:let "
    "swing:swung take:took overtake:overtook undertake:undertook tear:tore sweep:swept creep:crept write:wrote".split()
)
TAG = re.compile(r"<(\w+)=(\w+)>")


@cache
def grammar() -> dict[str, list[str]]:
    text = Path(__file__).with_name("wording.txt").read_text(encoding="utf-8")
    rules = re.findall(r"^(\w+):\n((?:  .*\n)+)", text, re.MULTILINE)
    return {name: [line.strip() for line in lines.splitlines()] for name, lines in rules}


def caption(rng: Random, words: Sequence[str] = ("goes",)) -> Request:
    """A sentence that asks for one or two actors. A few of `words` stray into it, or the reader would learn to refuse
    whatever holds a word that it has not met."""
    clauses = [_clause(rng) for _ in range(1 + (rng.random() < 0.18))]
    return _with_words(_sentence(rng, [text for text, _ in clauses], tuple(role for _, role in clauses)), rng, words)


def caption_for(role: Role, rng: Random) -> Request | None:
    """A sentence for what a recorded actor did, if the grammar has one. It may leave the side unsaid, unless that
    would put the actor in the ego's lane."""
    sides = (role.side,) if role.manoeuvre in ("drive", "stand") else ("any", role.side)
    for _ in range(400):
        text, said = _clause(rng, role.category, role.manoeuvre, role.side)
        if replace(said, side=role.side) == role and said.side in sides:
            return _with_words(_sentence(rng, [text], (said,)), rng, ("goes",))
    return None


def refusal(rng: Random, words: Sequence[str]) -> Request:
    """A sentence that asks for nothing that the model can do. `words` are any words, for nonsense."""
    actor = f"(a|the) ${_weighted(rng, CATEGORY_WEIGHTS)}"
    if (kind := rng.random()) < 0.12:
        return Request(" ".join(rng.choices(words, k=rng.randint(1, 9))))
    if kind < 0.48:
        return _with_words(Request(_tidy(_expand("$off_topic", rng), rng)), rng, words)
    if kind < 0.52:
        return _with_words(_sentence(rng, [_clause(rng)[0] for _ in range(3)], ()), rng, words)
    deed = rng.choice(["cross", "cross_pedestrian", *MANOEUVRES])
    pattern = rng.choices([f"{actor} (ahead|||) $unsupported", f"(a|the|) $creature ${deed}", actor], [6, 4, 0.5])[0]
    return _with_words(_sentence(rng, [_expand(pattern, rng)], ()), rng, words)


def _with_words(request: Request, rng: Random, words: Sequence[str]) -> Request:
    parts = request.text.split()
    if len(words) > 1 and rng.random() < 0.15:
        parts.insert(rng.randint(0, len(parts)), "{word}")
    return replace(request, text=re.sub(r"\{word\}", lambda _: rng.choice(words), " ".join(parts)))


def _clause(rng: Random, category: str = "", manoeuvre: str = "", side: str = "any") -> tuple[str, Role]:
    category = category or _weighted(rng, CATEGORY_WEIGHTS)
    weights = {name: MANOEUVRE_WEIGHTS.get(name, 1) for name in (ON_FOOT if category == "pedestrian" else MANOEUVRES)}
    weights["cross"] = 12 if category in ("pedestrian", "cyclist") else 1.2
    manoeuvre = manoeuvre or _weighted(rng, weights)
    text = _expand(_pattern(rng, category, manoeuvre), rng)
    labels = {"category": category, "manoeuvre": manoeuvre} | dict(TAG.findall(text))
    if "{s}" in text or "{o}" in text:
        labels["side"] = side if side != "any" else rng.choice(["left", "right"])
        text = _sided(text, labels["side"])
    return text, Role(**labels)


def _pattern(rng: Random, category: str, manoeuvre: str) -> str:
    def sometimes(chance: float, words: str) -> str:
        return words if rng.random() < chance else ""

    rules, person = grammar(), category in ("pedestrian", "cyclist")
    noun = f"{sometimes(0.2, '$character' if person else '($looks|$looks|$character)')} ${category}"
    article = "(a|a|a|a|the|the|the|another|some|this|)"
    if f"whole_{manoeuvre}" in rules and rng.random() < 0.13 and (category != "pedestrian" or manoeuvre != "drive"):
        return rng.choice(rules[f"whole_{manoeuvre}"]).replace("@", f"(a|the) {noun}").replace("%", noun)
    deed = f"${manoeuvre}_{category}" if f"{manoeuvre}_{category}" in rules else f"${manoeuvre}"
    if f"before_{manoeuvre}" in rules and category != "pedestrian" and rng.random() < 0.4:
        noun, deed = f"$before_{manoeuvre} {noun}", f"${manoeuvre}_does"
    elif manoeuvre in ("drive", "lane_change", "turn", "u_turn", "pull_over", "reverse", "weave", "stand"):
        ahead = "(ahead|in front|in front of $us|ahead of $us|up ahead|(we are|I'm) (following|behind))"
        noun = rng.choice([noun, noun, f"{noun} {ahead}", f"{noun} {ahead}", f"(lead|leading|preceding) {noun}"])
    subject = f"{article} {noun}"
    if person and rng.random() < 0.06:
        subject = "(someone|somebody)" + " (on a bike|on a bicycle|cycling)" * (category == "cyclist")
    manner = sometimes(0.25 * (manoeuvre != "stand"), "($sharply|$sharply|$gently)")
    parts = [subject, *rng.choice([(manner, deed), (manner, deed), (deed, manner)]), sometimes(0.1, "$distance")]
    if manoeuvre in PACED and category != "pedestrian" and manoeuvre != "drive":
        parts.append(sometimes(0.4 if manoeuvre == "cut_in" else 0.15, "$then $pace"))
    elif manoeuvre == "cross":
        parts.append(sometimes(0.1, "$then <pace=brake> (~stop|~freeze|~halt|~pause) (in $our lane|halfway|midway|)"))
    crashes = manoeuvre in CRASHING and manoeuvre != "drive" and rng.random() < 0.08
    return " ".join([*parts, "$then $crash" if crashes else sometimes(0.22, "$aside")])


def _sentence(rng: Random, clauses: list[str], roles: tuple[Role, ...]) -> Request:
    text = clauses[0] + "".join(f" {_expand('$meanwhile', rng)} {clause}" for clause in clauses[1:])
    if rng.random() < 0.12:
        text = f"{_expand('$opening', rng)} {text}"
    if rng.random() < 0.35:
        text = _expand(rng.choice(["@ (,|) $setting", "@ (,|.|) $setting", "$setting (,|,|:|.|) @"]), rng).replace(
            "@", text
        )
    labels = dict(TAG.findall(text))
    return Request(_tidy(text, rng), roles, labels.get("weather", "any"), labels.get("time", "any"))


def _expand(pattern: str, rng: Random) -> str:
    count = 1
    while count:
        while count:
            pattern, count = re.subn(r"\(([^()]*)\)", lambda found: rng.choice(found[1].split("|")), pattern)
        pattern, count = re.subn(r"\$(\w+)", lambda found: rng.choice(grammar()[found[1]]), pattern)
    return pattern


def _tidy(text: str, rng: Random) -> str:
    form = rng.choices(["present", "ing", "is", "past", "base"], [12, 2, 1.5, 2, 0.7])[0]
    text = _sided(TAG.sub("", text), rng.choice(["left", "right"]))
    text = text.replace("~", "is ~", form == "is" and "~be " not in text)
    text = re.sub(r"~([\w-]+)", lambda found: _inflected(found[1], form), text)
    text = re.sub(r"\b(left|right)lane", r"\1 lane", re.sub(r"\ba (?=[aeio])", "an ", " ".join(text.split())))
    return re.sub(r" ([,.;:?])", r"\1", text) + rng.choice(["", "", ".", ".", "!"][: 4 + (rng.random() < 0.2)])


def _sided(text: str, side: str) -> str:
    return text.replace("{s}", side).replace("{o}", "right" if side == "left" else "left")


def _inflected(verb: str, form: str) -> str:
    if verb == "be":
        return "was" if form == "past" else "is"
    stem = verb + verb[-1] if re.fullmatch(r"[^aeiou]*[aeiou][bgmnptz]", verb) else verb.removesuffix("e")
    spelt = re.sub(r"(?<=[^aeiou])y$", "i", verb)
    if form == "past":
        return PAST.get(verb, f"{stem if spelt == verb else spelt}ed")
    if form == "present":
        return spelt + ("es" if re.search(r"(s|sh|ch|o|i|z)$", spelt) else "s")
    return verb if form == "base" else f"{stem}ing"


def _weighted(rng: Random, weights: dict[str, float]) -> str:
    return rng.choices(list(weights), list(weights.values()))[0]
