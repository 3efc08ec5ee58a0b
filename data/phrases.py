"""Random noun and verb phrases, each built in both languages at once."""

from collections.abc import Callable, Sequence
from random import Random
from typing import NamedTuple

import lexicon
from inflection import number, s_form, with_article
from lexicon import Noun, Text, Verb

NOTHING = Text("", "")
OWNERS = [Text("my", "我"), Text("his", "他"), Text("her", "她"), Text("our", "我们"), Text("their", "他们")]
OBJECT_CASE = {"I": "me", "we": "us", "he": "him", "she": "her", "they": "them"}


class Nominal(NamedTuple):
    """A noun phrase that a verb can agree with."""

    en: str
    zh: str
    plural: bool = False

    @property
    def as_object(self) -> str:
        return OBJECT_CASE.get(self.en, self.en)

    @property
    def be(self) -> str:
        return "am" if self.en == "I" else "are" if self.plural else "is"

    @property
    def was(self) -> str:
        return "were" if self.plural else "was"

    def present(self, verb: str) -> str:
        return verb if self.plural or self.en == "I" else s_form(verb)


class Action(NamedTuple):
    """A verb phrase without a tense."""

    verb: str
    rest: str  # The English after the verb: object, then place.
    zh: str
    zh_done: str  # The same with 了, whose position depends on the object.


YOU = Nominal("you", "你", plural=True)
PRONOUNS = [
    Nominal("I", "我"),
    Nominal("he", "他"),
    Nominal("she", "她"),
    Nominal("we", "我们", plural=True),
    Nominal("they", "他们", plural=True),
]


def maybe(rng: Random, options: Sequence[Text], chance: float = 0.5) -> Text:
    return rng.choice(options) if rng.random() < chance else NOTHING


def at(place: Text) -> str:
    return f"在{place.zh}" if place.zh else ""


def gradable(rng: Random, noun: Noun) -> Text:
    return rng.choice([adjective for adjective in noun.adjectives if adjective not in lexicon.COLOURS])


def _attributive(adjective: str) -> str:
    if not adjective or adjective in lexicon.BARE_ADJECTIVES:
        return adjective
    return f"很{adjective}的" if len(adjective) == 1 else f"{adjective}的"


def counted(noun: Noun, plural: bool, adjective: Text = NOTHING) -> Text:
    """What follows a numeral: "red hats" and 顶红色的帽子, "cup of hot tea" and 杯热茶."""
    head = noun.unit or noun.en
    head = s_form(head) if plural else head
    en = f"{head} of {adjective.en} {noun.en}" if noun.unit else f"{adjective.en} {head}"
    return Text(en.strip(), noun.measure + _attributive(adjective.zh) + noun.zh)


def bare(noun: Noun, adjective: Text = NOTHING) -> Nominal:
    en = noun.en if noun.unit else s_form(noun.en)
    return Nominal(f"{adjective.en} {en}", _attributive(adjective.zh) + noun.zh, plural=not noun.unit)


def generic(rng: Random, noun: Noun) -> Nominal:
    return bare(noun, maybe(rng, noun.adjectives, 0.15))


def indefinite(rng: Random, noun: Noun) -> Nominal:
    """a red hat, three hats, some tea"""
    adjective = maybe(rng, noun.adjectives, 0.35)
    if rng.random() < 0.2:
        amount, things = rng.choice([Text("some", "一些"), Text("a lot of", "很多")]), bare(noun, adjective)
        return Nominal(f"{amount.en} {things.en}", amount.zh + things.zh, things.plural)
    count = rng.choice([1, 1, 1, 1, 2, 2, 3, 4, 5])
    numeral, head = number(count), counted(noun, count > 1, adjective)
    en = with_article(head.en) if count == 1 else f"{numeral.en} {head.en}"
    return Nominal(en, numeral.zh + head.zh, count > 1)


def pointed(rng: Random, noun: Noun, adjective: Text = NOTHING) -> Nominal:
    """this hat, those hats"""
    one, several, zh = rng.choice([("this", "these", "这"), ("that", "those", "那")])
    if not noun.unit and rng.random() < 0.3:
        things = bare(noun, adjective)
        return Nominal(f"{several} {things.en}", f"{zh}些{things.zh}", plural=True)
    head = counted(noun, False, adjective)
    return Nominal(f"{one} {head.en}", zh + head.zh)


def specific(rng: Random, noun: Noun) -> Nominal:
    return pointed(rng, noun, maybe(rng, noun.adjectives, 0.35))


def owned(rng: Random, noun: Noun) -> Nominal:
    """my hat, Tom's hat"""
    name = rng.choice(lexicon.NAMES)
    owner = rng.choice([*OWNERS, Text(f"{name.en}'s", name.zh)])
    return Nominal(f"{owner.en} {noun.en}", f"{owner.zh}的{noun.zh}")


def definite(rng: Random, noun: Noun) -> Nominal:
    return owned(rng, noun) if noun in lexicon.GOODS + lexicon.PETS and rng.random() < 0.4 else specific(rng, noun)


def named(rng: Random) -> Nominal:
    """One person: Tom, my mother, Tom's mother."""
    name, relation = rng.choice(lexicon.NAMES), rng.choice(lexicon.RELATIONS)
    draw = rng.random()
    if draw < 0.45:
        return Nominal(*name)
    if draw < 0.6:
        return Nominal(f"{name.en}'s {relation.en}", f"{name.zh}的{relation.zh}")
    owner = rng.choice(OWNERS[:3])
    return Nominal(f"{owner.en} {relation.en}", owner.zh + relation.zh)


def both(first: Nominal, second: Nominal) -> Nominal:
    return first if first == second else Nominal(f"{first.en} and {second.en}", f"{first.zh}和{second.zh}", plural=True)


def person(rng: Random) -> Nominal:
    draw = rng.random()
    if draw < 0.2:
        return rng.choice(PRONOUNS)
    if draw < 0.3:
        return both(Nominal(*rng.choice(lexicon.NAMES)), named(rng))
    return named(rng) if draw < 0.7 else specific(rng, rng.choice(lexicon.PEOPLE))


def asked_about(rng: Random) -> Nominal:
    """The subject of a question, which is rarely the speaker."""
    subject = person(rng)
    return YOU if subject.en in ("I", "we") or rng.random() < 0.15 else subject


def two_people(rng: Random) -> tuple[Nominal, Nominal]:
    while True:
        first, second = person(rng), person(rng)
        if first != second and not (first in PRONOUNS and second in PRONOUNS):
            return first, second


def transitive(rng: Random, verbs: Sequence[Verb], refer: Callable[[Random, Noun], Nominal]) -> Action:
    verb = rng.choice(verbs)
    first, second = (refer(rng, noun) for noun in rng.sample(verb.objects, 2))
    thing, place = both(first, second) if rng.random() < 0.3 else first, maybe(rng, verb.places)
    start = at(place) + verb.zh
    return Action(verb.en, f"{thing.en} {place.en}", start + thing.zh, f"{start}了{thing.zh}")


def pastime(rng: Random, activities: Sequence[lexicon.Activity]) -> Action:
    activity = rng.choice(activities)
    place = maybe(rng, activity.places, 0.8)
    zh = at(place) + activity.zh_verb + activity.zh_rest
    return Action(activity.verb, f"{activity.rest} {place.en}", zh, f"{zh}了")


def action(rng: Random, refer: Callable[[Random, Noun], Nominal]) -> Action:
    """Anything that is done on purpose. `refer` builds the object, if there is one."""
    if rng.random() < 0.25:
        return pastime(rng, lexicon.OUTDOOR_ACTIVITIES + lexicon.INDOOR_ACTIVITIES)
    return transitive(rng, rng.choice([lexicon.CHORES, lexicon.PLEASURES, lexicon.ERRANDS]), refer)
