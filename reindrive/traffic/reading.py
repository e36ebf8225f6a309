"""A sentence as a request. Each clause is also read alone, so that none is dropped in silence."""

import re
from dataclasses import dataclass, replace

from torch import Tensor

from reindrive.config.errors import UserError
from reindrive.traffic.limits import ACTOR, EGO, Sentence, refuse
from reindrive.traffic.model import TrafficModel
from reindrive.traffic.request import MANOEUVRES, ON_FOOT, PACED, Request, Role
from reindrive.traffic.words import MAX_TOKENS, TextEncoder

MIN_CONFIDENCE = 0.4
"""Under it the reader is guessing."""
SURE = 0.9
"""A clause counts against its sentence only from this confidence, since many say nothing by themselves."""
NO_DEED = rf"\b(?:we|i|(?:forc|mak|caus)ing {EGO})\b|^(?:{EGO}|from|in|on|at)\b(?!.*{ACTOR})"
"""A clause about the ego, or one that only gives a place."""
UNLISTED_SUBJECT = rf"(?!{EGO}|.*{ACTOR})(?:an?|the|another) "
UNSEEN = r"signal|indicat|appear|approach|look|park|caus|pour|rain|snow|(?:has|was|its|this)\b"
A_DEED = rf"(?:\w+ly )?(?!{UNSEEN})\w+[^s\W]s\b"
"""A clause that begins with a verb, and one that a scenario would have to show."""
PARTS_OF = {
    "cut_in": ("lane_change", "overtake"),
    "overtake": ("lane_change",),
    "wrong_way": ("oncoming", "cut_in", "lane_change"),
    "turn_across": ("oncoming", "turn", "cross"),
    "u_turn": ("oncoming", "turn"),
    "pull_out": ("stand", "cut_in", "lane_change"),
    "pull_over": ("lane_change",),
    "reverse": ("stand",),
}
"""What may lead up to a manoeuvre, as in "comes the other way and turns across our path"."""
PACES_OF = {
    "overtake": ("accelerate",),
    "pull_out": ("accelerate",),
    "pull_over": ("slow", "brake"),
    "stand": ("slow", "brake"),
    "turn": ("slow",),
}
"""The changes of speed that a manoeuvre holds unasked."""


@dataclass(frozen=True, eq=False)
class Reading:
    request: Request
    tokens: Tensor

    @staticmethod
    def of(sentence: Sentence, model: TrafficModel, encoder: TextEncoder) -> "Reading":
        """Refuse a sentence that is off-topic, or of which the request would lack a part."""
        (tokens,) = encoder([sentence.text])
        if len(tokens) == MAX_TOKENS:
            raise UserError(f"the sentence is over the model's {MAX_TOKENS} tokens; shorten it.")
        request = _supported(sentence.text, tokens, model)
        roles = list(request.roles)
        if len(sentence.parts) > 1:  # together, the reader may drop one or give it the other's side
            texts = [" and ".join(clauses) for clauses in sentence.parts]
            roles = [_supported(*own, model).roles[0] for own in zip(texts, encoder(texts), strict=True)]
        elif not any(re.match(UNLISTED_SUBJECT, clause, re.I) for clause in sentence.parts[0]):
            del roles[1:]  # the same actor again, as in "the truck then brakes"
        if len(roles) == len(sentence.parts):
            roles = [_with_clauses(*own, model, encoder) for own in zip(roles, sentence.parts, strict=True)]
        return Reading(replace(request, roles=tuple(roles)), tokens)


def _supported(text: str, tokens: Tensor, model: TrafficModel) -> Request:
    request, confidence = model.read(text, tokens)
    impossible = any(role.category == "pedestrian" and role.manoeuvre not in ON_FOOT for role in request.roles)
    if not request.roles or confidence < MIN_CONFIDENCE or impossible:
        refuse(text, "does not read as traffic that this model can make")
    return request


def _with_clauses(role: Role, clauses: list[str], model: TrafficModel, encoder: TextEncoder) -> Role:
    """The role, with any change of speed that one clause adds."""
    clauses = [re.sub(r"(?i)^(it|he|she) ", "", own) for own in clauses if not re.search(NO_DEED, own, re.I)]
    if len(clauses) < 2:
        return role
    texts = [clause if re.search(ACTOR, clause, re.I) else f"a {role.category} {clause}" for clause in clauses]
    earlier: list[Role] = []
    for clause, text, tokens in zip(clauses, texts, encoder(texts), strict=True):
        request, confidence = model.read(text, tokens)
        if role.category == "pedestrian" and text != clause and re.search(r"\b(back|a?round)$", clause, re.I):
            refuse(clause, "is no manoeuvre that the model has")
        if confidence < SURE:
            continue
        if not request.roles:
            if text != clause and re.match(A_DEED, clause, re.I):
                refuse(clause, "is no manoeuvre that the model has")
            continue
        said = request.roles[0]
        if role.manoeuvre in PACED and role.pace == "steady" and said.manoeuvre == "drive":
            role = replace(role, pace=said.pace)
        if not _holds(role, said, earlier):
            deed = MANOEUVRES[role.manoeuvre]
            refuse(clause, f"does not fit the rest, which has the {role.category} {deed}; give it one manoeuvre")
        earlier.append(said)
    return role


def _holds(role: Role, said: Role, earlier: list[Role]) -> bool:
    """Whether an actor that plays `role` does what a clause says, in its turn."""
    stops = role.pace == "brake" or role.manoeuvre == "pull_over"
    paces = ("steady", role.pace, *("slow",) * stops, *PACES_OF.get(role.manoeuvre, ()))
    if said.pace not in paces or said.crash not in ("no", role.crash):
        return False
    if said.manoeuvre == "drive" or (said.manoeuvre == "stand" and stops):
        return True
    if said.manoeuvre == role.manoeuvre:
        braked_first = role.pace == "brake" and any((own.manoeuvre, own.pace) == ("drive", "brake") for own in earlier)
        return not braked_first and {said.side, role.side} != {"left", "right"}
    done = any(own.manoeuvre == role.manoeuvre for own in earlier)
    return not done and said.manoeuvre in PARTS_OF.get(role.manoeuvre, ())
