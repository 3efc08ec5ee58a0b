"""Sentence patterns. Each draws its words and orders them once for each language."""

from collections.abc import Callable
from random import Random

import lexicon as words
from inflection import comparative, ing_form, number, participle, past
from lexicon import Text
from phrases import (
    PRONOUNS,
    action,
    asked_about,
    at,
    bare,
    counted,
    definite,
    generic,
    gradable,
    indefinite,
    maybe,
    named,
    owned,
    pastime,
    person,
    pointed,
    specific,
    transitive,
    two_people,
)

Pattern = Callable[[Random], Text]
VERBS = words.CHORES + words.PLEASURES + words.ERRANDS
ACTIVITIES = words.OUTDOOR_ACTIVITIES + words.INDOOR_ACTIVITIES


# Clauses: these come without final punctuation, so that other patterns can embed them.


def simple_past(rng: Random) -> Text:
    who, when = person(rng), maybe(rng, words.PAST_TIMES, 0.8)
    act = transitive(rng, VERBS + words.ACCIDENTS, indefinite)
    return Text(f"{who.en} {past(act.verb)} {act.rest} {when.en}", f"{who.zh}{when.zh}{act.zh_done}")


def negative_past(rng: Random) -> Text:
    who, when, act = person(rng), rng.choice(words.PAST_TIMES), action(rng, definite)
    return Text(f"{who.en} did not {act.verb} {act.rest} {when.en}", f"{who.zh}{when.zh}没{act.zh}")


def future(rng: Random) -> Text:
    who, when, denied = person(rng), rng.choice(words.FUTURE_TIMES), maybe(rng, [Text("not", "不")], 0.25)
    act = action(rng, definite if denied.en else indefinite)
    return Text(f"{who.en} will {denied.en} {act.verb} {act.rest} {when.en}", f"{who.zh}{when.zh}{denied.zh}会{act.zh}")


def progressive(rng: Random) -> Text:
    who, act = person(rng), action(rng, rng.choice([generic, definite]))
    return Text(f"{who.en} {who.be} {ing_form(act.verb)} {act.rest}", f"{who.zh}正在{act.zh.removeprefix('在')}")


def perfect(rng: Random) -> Text:
    who, act = person(rng), transitive(rng, VERBS, indefinite)
    en = f"{who.en} {who.present('have')} already {participle(act.verb)} {act.rest}"
    return Text(en, f"{who.zh}已经{act.zh_done}")


def not_yet(rng: Random) -> Text:
    who, verb = person(rng), rng.choice(VERBS)
    thing = definite(rng, rng.choice(verb.objects))
    en = f"{who.en} {who.present('have')} not {participle(verb.en)} {thing.en} yet"
    return Text(en, f"{who.zh}还没{verb.zh}{thing.zh}")


def never_before(rng: Random) -> Text:
    who, verb = person(rng), rng.choice(VERBS)
    things, place = generic(rng, rng.choice(verb.objects)), maybe(rng, verb.places)
    en = f"{who.en} {who.present('have')} never {participle(verb.en)} {things.en} {place.en}"
    return Text(en, f"{who.zh}从来没{at(place)}{verb.zh}过{things.zh}")


def habit(rng: Random) -> Text:
    who, often, act = person(rng), rng.choice(words.FREQUENCIES), action(rng, generic)
    return Text(f"{who.en} {often.en} {who.present(act.verb)} {act.rest}", f"{who.zh}{often.zh}{act.zh}")


def routine(rng: Random) -> Text:
    who, when, act = person(rng), rng.choice(words.REGULAR_TIMES), action(rng, generic)
    return Text(f"{who.en} {who.present(act.verb)} {act.rest} {when.en}", f"{who.zh}{when.zh}都{act.zh}")


def liking(rng: Random) -> Text:
    who, act = person(rng), action(rng, generic)
    like = rng.choice([Text(who.present("like"), "喜欢"), Text(f"{who.present('do')} not like", "不喜欢")])
    return Text(f"{who.en} {like.en} {ing_form(act.verb)} {act.rest}", f"{who.zh}{like.zh}{act.zh}")


def intention(rng: Random) -> Text:
    who, wish, act = person(rng), rng.choice(words.INTENTIONS), action(rng, indefinite)
    when = maybe(rng, words.FUTURE_TIMES)
    en = f"{who.en} {who.present(wish.en)} to {act.verb} {act.rest} {when.en}"
    return Text(en, f"{who.zh}{wish.zh}{when.zh}{act.zh}")


def obligation(rng: Random) -> Text:
    who, modal, act = person(rng), rng.choice(words.OBLIGATIONS), action(rng, definite)
    when = maybe(rng, words.FUTURE_TIMES)
    return Text(f"{who.en} {modal.en} {act.verb} {act.rest} {when.en}", f"{who.zh}{when.zh}{modal.zh}{act.zh}")


def journey(rng: Random) -> Text:
    who, when = person(rng), rng.choice(words.PAST_TIMES)
    goals, means = rng.choice([(words.BUILDINGS, words.LOCAL_TRANSPORT), (words.CITIES, words.LONG_TRANSPORT)])
    goal, how = rng.choice(goals), rng.choice(means)
    return Text(f"{who.en} went to {goal.en} {how.en} {when.en}", f"{who.zh}{when.zh}{how.zh}去了{goal.zh}")


def residence(rng: Random) -> Text:
    who, city, years = named(rng), rng.choice(words.CITIES + words.FOREIGN_CITIES), number(rng.randint(2, 15))
    verb = rng.choice([Text("lived", "住"), Text("worked", "工作"), Text("studied", "学习")])
    return Text(f"{who.en} {verb.en} in {city.en} for {years.en} years", f"{who.zh}在{city.zh}{verb.zh}了{years.zh}年")


def description(rng: Random) -> Text:
    noun = rng.choice(words.GOODS + words.FOOD + words.ANIMALS + words.FILMS + words.LITERATURE + words.PEOPLE)
    thing, adjective = pointed(rng, noun), rng.choice(noun.adjectives)
    if adjective in words.COLOURS:
        return Text(f"{thing.en} {thing.be} {adjective.en}", f"{thing.zh}是{adjective.zh}的")
    degree = rng.choice([Text("very", "很"), Text("extremely", "非常"), Text("not", "不"), Text("not very", "不太")])
    return Text(f"{thing.en} {thing.be} {degree.en} {adjective.en}", f"{thing.zh}{degree.zh}{adjective.zh}")


def compared_things(rng: Random) -> Text:
    noun = rng.choice(words.GOODS + words.PETS)
    first, second = rng.sample([owned(rng, noun), pointed(rng, noun)], 2)
    adjective, much = gradable(rng, noun), maybe(rng, [Text("much", "得多"), Text("a little", "一点")])
    en = f"{first.en} {first.be} {much.en} {comparative(adjective.en)} than {second.en}"
    return Text(en, f"{first.zh}比{second.zh}{adjective.zh}{much.zh}")


def compared_people(rng: Random) -> Text:
    (first, second), trait = two_people(rng), rng.choice(words.TRAITS)
    if rng.random() < 0.5:
        en = f"{first.en} {first.be} {comparative(trait.en)} than {second.as_object}"
        return Text(en, f"{first.zh}比{second.zh}{trait.zh}")
    en = f"{first.en} {first.be} not as {trait.en} as {second.as_object}"
    return Text(en, f"{first.zh}没有{second.zh}那么{trait.zh}")


def possession(rng: Random) -> Text:
    who, things = person(rng), indefinite(rng, rng.choice(words.GOODS + words.PETS))
    return Text(f"{who.en} {who.present('have')} {things.en}", f"{who.zh}有{things.zh}")


def passive(rng: Random) -> Text:
    who, verb, when = named(rng), rng.choice(words.DISPOSALS), maybe(rng, words.PAST_TIMES)
    thing = definite(rng, rng.choice(verb.objects))
    en = f"{thing.en} {thing.was} {participle(verb.en)} by {who.en} {when.en}"
    return Text(en, f"{thing.zh}{when.zh}被{who.zh}{verb.zh}了")


CLAUSES: list[Pattern] = [
    *[simple_past] * 3,
    *(negative_past, future, progressive, perfect, not_yet, never_before, habit, routine, liking, intention),
    *(obligation, journey, residence, description, compared_things, compared_people, possession, passive),
]


# Other statements


def reported(rng: Random) -> Text:
    (speaker, listener), clause = two_people(rng), rng.choice(CLAUSES)(rng)
    verb = rng.choice(
        [
            Text(speaker.present("say"), "说"),
            Text(speaker.present("think"), "认为"),
            Text(speaker.present("know"), "知道"),
            Text("heard", "听说"),
            Text(f"told {listener.as_object}", f"告诉{listener.zh}，"),
        ]
    )
    return Text(f"{speaker.en} {verb.en} that {clause.en}", f"{speaker.zh}{verb.zh}{clause.zh}")


def existence(rng: Random) -> Text:
    nouns, places = rng.choice(
        [
            (words.PORTABLE, words.SURFACES),
            (words.FRUIT + words.VEGETABLES + words.GROCERIES + words.COLD_DRINKS, words.LARDER),
            (words.PETS + words.FARM_ANIMALS, words.FARM + words.YARD),
            (words.PEOPLE, words.OUTDOORS + words.TRAVELLING),
        ]
    )
    things, place = indefinite(rng, rng.choice(nouns)), rng.choice(places)
    return Text(f"there {things.be} {things.en} {place.en}", f"{place.zh}有{things.zh}")


def together(rng: Random) -> Text:
    (who, companion), act, when = two_people(rng), pastime(rng, ACTIVITIES), rng.choice(words.PAST_TIMES)
    en = f"{who.en} {past(act.verb)} {act.rest} with {companion.as_object} {when.en}"
    return Text(en, f"{who.zh}{when.zh}和{companion.zh}一起{act.zh_done}")


def duration(rng: Random) -> Text:
    who, act, when = person(rng), rng.choice(ACTIVITIES), maybe(rng, words.PAST_TIMES)
    unit, count = rng.choice(
        [(Text("hours", "个小时"), rng.randint(2, 4)), (Text("minutes", "分钟"), rng.randint(2, 10) * 5)]
    )
    place, amount = maybe(rng, act.places), number(count)
    en = f"{who.en} {past(act.verb)} {act.rest} {place.en} for {amount.en} {unit.en} {when.en}"
    return Text(en, f"{who.zh}{when.zh}{at(place)}{act.zh_verb}了{amount.zh}{unit.zh}{act.zh_rest}")


def appointment(rng: Random) -> Text:
    who, goal, hour = person(rng), rng.choice(words.BUILDINGS), number(rng.randint(1, 12))
    day = rng.choice(words.WEEKDAYS)
    en = f"{who.en} will arrive at {goal.en} at {hour.en} o'clock on {day.en}"
    return Text(en, f"{who.zh}会在周{day.zh}{hour.zh}点到{goal.zh}")


def purchase(rng: Random) -> Text:
    who, price = person(rng), number(rng.randint(10, 99))
    thing = specific(rng, rng.choice(words.BOOKS + words.CLOTHES + words.TABLEWARE + words.BELONGINGS))
    return Text(f"{who.en} bought {thing.en} for {price.en} yuan", f"{who.zh}花{price.zh}元买了{thing.zh}")


def gift(rng: Random) -> Text:
    (giver, taker), things = two_people(rng), indefinite(rng, rng.choice(words.PORTABLE + words.FRUIT))
    when = maybe(rng, words.PAST_TIMES)
    if rng.random() < 0.5:
        en = f"{giver.en} gave {taker.as_object} {things.en} {when.en}"
        return Text(en, f"{giver.zh}{when.zh}给了{taker.zh}{things.zh}")
    en = f"{giver.en} bought {things.en} for {taker.as_object} {when.en}"
    return Text(en, f"{giver.zh}{when.zh}给{taker.zh}买了{things.zh}")


def request(rng: Random) -> Text:
    (asker, doer), verb, act = two_people(rng), rng.choice(words.REQUESTS), action(rng, indefinite)
    en = f"{asker.en} {verb.en} {doer.as_object} to {act.verb} {act.rest}"
    return Text(en, f"{asker.zh}{verb.zh}{doer.zh}{act.zh}")


def languages(rng: Random) -> Text:
    who, (known, unknown) = person(rng), rng.sample(words.LANGUAGES, 2)
    return Text(
        f"{who.en} can speak {known.en} but not {unknown.en}", f"{who.zh}会说{known.zh}，但是不会说{unknown.zh}"
    )


# 把


def placing(rng: Random) -> Text:
    who, thing, place = person(rng), definite(rng, rng.choice(words.PORTABLE)), rng.choice(words.SURFACES)
    if rng.random() < 0.3:
        please = rng.choice([Text("please", "请"), Text("please do not", "请不要")])
        return Text(f"{please.en} put {thing.en} {place.en}", f"{please.zh}把{thing.zh}放在{place.zh}")
    return Text(f"{who.en} put {thing.en} {place.en}", f"{who.zh}把{thing.zh}放在了{place.zh}")


def disposal(rng: Random) -> Text:
    who, verb, when = person(rng), rng.choice(words.DISPOSALS), maybe(rng, words.PAST_TIMES)
    thing = definite(rng, rng.choice(verb.objects))
    return Text(f"{who.en} {past(verb.en)} {thing.en} {when.en}", f"{who.zh}{when.zh}把{thing.zh}{verb.zh}了")


def handing_over(rng: Random) -> Text:
    (giver, taker), thing = two_people(rng), specific(rng, rng.choice(words.PORTABLE))
    verb = rng.choice([Text("lent", "借"), Text("sold", "卖"), Text("returned", "还"), Text("posted", "寄")])
    return Text(
        f"{giver.en} {verb.en} {thing.en} to {taker.as_object}", f"{giver.zh}把{thing.zh}{verb.zh}给了{taker.zh}"
    )


# Relative clauses


def relative_object(rng: Random) -> Text:
    who, verb, when = person(rng), rng.choice(words.CHORES + words.ERRANDS), maybe(rng, words.PAST_TIMES)
    noun = rng.choice(verb.objects)
    things, adjective = bare(noun), gradable(rng, noun)
    en = f"the {things.en} that {who.en} {past(verb.en)} {when.en} {things.be} very {adjective.en}"
    return Text(en, f"{who.zh}{when.zh}{verb.zh}的{things.zh}很{adjective.zh}")


def relative_subject(rng: Random) -> Text:
    noun, act, relation = rng.choice(words.PEOPLE), action(rng, generic), rng.choice(words.ACQUAINTANCES)
    name = rng.choice(words.NAMES)
    en = f"the {noun.en} who is {ing_form(act.verb)} {act.rest} is {name.en}'s {relation.en}"
    return Text(en, f"正在{act.zh.removeprefix('在')}的那{noun.measure}{noun.zh}是{name.zh}的{relation.zh}")


def relative_in_object(rng: Random) -> Text:
    (who, buyer), noun = two_people(rng), rng.choice(words.GOODS)
    city = rng.choice(words.CITIES + words.FOREIGN_CITIES)
    en = f"{who.en} really {who.present('like')} the {noun.en} that {buyer.en} bought in {city.en}"
    return Text(en, f"{who.zh}很喜欢{buyer.zh}在{city.zh}买的那{noun.measure}{noun.zh}")


# Two clauses


def because_of_weather(rng: Random) -> Text:
    who, act, weather = person(rng), pastime(rng, words.OUTDOOR_ACTIVITIES), rng.choice(words.BAD_WEATHER)
    en = f"{who.en} did not {act.verb} {act.rest} because it was {weather.en}"
    return Text(en, f"因为当时{weather.zh}，所以{who.zh}没{act.zh}")


def because_of_health(rng: Random) -> Text:
    who, state, act = rng.choice(PRONOUNS), rng.choice(words.AILMENTS), action(rng, definite)
    en = f"because {who.en} {who.was} {state.en}, {who.en} did not {act.verb} {act.rest}"
    return Text(en, f"因为{who.zh}{state.zh}，所以没{act.zh}")


def despite_weather(rng: Random) -> Text:
    who, act, weather = person(rng), pastime(rng, words.OUTDOOR_ACTIVITIES), rng.choice(words.BAD_WEATHER)
    en = f"although it was {weather.en}, {who.en} still {past(act.verb)} {act.rest}"
    return Text(en, f"虽然当时{weather.zh}，但是{who.zh}还是{act.zh_done}")


def despite_flaw(rng: Random) -> Text:
    who, thing, flaw = person(rng), pointed(rng, rng.choice(words.GOODS)), rng.choice(words.FLAWS)
    en = f"although {thing.en} {thing.be} very {flaw.en}, {who.en} still {who.present('want')} to buy"
    return Text(f"{en} {'them' if thing.plural else 'it'}", f"虽然{thing.zh}很{flaw.zh}，但是{who.zh}还是想买")


def if_dry(rng: Random) -> Text:
    who, act, when = person(rng), pastime(rng, words.OUTDOOR_ACTIVITIES), rng.choice(words.FUTURE_TIMES)
    en = f"if it does not rain {when.en}, {who.en} will {act.verb} {act.rest}"
    return Text(en, f"如果{when.zh}不下雨，{who.zh}就会{act.zh}")


def if_free(rng: Random) -> Text:
    who, act, when = rng.choice(PRONOUNS), action(rng, indefinite), rng.choice(words.FUTURE_TIMES)
    en = f"{who.en} will {act.verb} {act.rest} if {who.en} {who.present('have')} time {when.en}"
    return Text(en, f"如果{when.zh}有时间，{who.zh}就会{act.zh}")


def afterwards(rng: Random) -> Text:
    who, goal, verb = person(rng), rng.choice(words.BUILDINGS), rng.choice(words.CHORES + words.PLEASURES)
    thing = specific(rng, rng.choice(verb.objects))
    en = f"{who.en} went to {goal.en} after {ing_form(verb.en)} {thing.en}"
    return Text(en, f"{who.zh}{verb.zh}完{thing.zh}以后去了{goal.zh}")


def interrupted(rng: Random) -> Text:
    (who, other), act = two_people(rng), action(rng, generic)
    event = rng.choice([Text("called", "打电话"), Text("arrived", "到"), Text("left", "离开")])
    en = f"{who.en} {who.was} {ing_form(act.verb)} {act.rest} when {other.en} {event.en}"
    return Text(en, f"{other.zh}{event.zh}的时候，{who.zh}正在{act.zh.removeprefix('在')}")


def sequence(rng: Random) -> Text:
    who, first, second = person(rng), transitive(rng, VERBS, indefinite), action(rng, indefinite)
    en = f"{who.en} {past(first.verb)} {first.rest} and then {past(second.verb)} {second.rest}"
    return Text(en, f"{who.zh}先{first.zh_done}，然后{second.zh_done}")


def preference(rng: Random) -> Text:
    who, shunned, chosen = person(rng), action(rng, generic), action(rng, generic)
    en = f"{who.en} would rather {chosen.verb} {chosen.rest} than {shunned.verb} {shunned.rest}"
    return Text(en, f"与其{shunned.zh}，{who.zh}宁愿{chosen.zh}")


def meanwhile(rng: Random) -> Text:
    (who, other), act, background = two_people(rng), action(rng, indefinite), action(rng, generic)
    en = f"{who.en} {past(act.verb)} {act.rest} while {other.en} {other.was} {ing_form(background.verb)}"
    return Text(f"{en} {background.rest}", f"{other.zh}{background.zh}的时候，{who.zh}{act.zh_done}")


def bargain(rng: Random) -> Text:
    (who, other), condition, act = two_people(rng), action(rng, definite), action(rng, indefinite)
    en = f"{who.en} will {act.verb} {act.rest} if {other.en} {other.present(condition.verb)} {condition.rest}"
    return Text(en, f"如果{other.zh}{condition.zh}，{who.zh}就会{act.zh}")


def side_by_side(rng: Random) -> Text:
    pattern = rng.choice([simple_past, future, progressive, habit, liking, intention, possession])
    first, second = pattern(rng), pattern(rng)
    return Text(f"{first.en.strip()}, and {second.en}", f"{first.zh}，{second.zh}")


# Patterns with many slots are repeated, so that few sentences have a close twin.
STATEMENTS: list[Pattern] = [
    *CLAUSES,
    *[reported, sequence, meanwhile, side_by_side] * 8,
    *[preference, bargain, request] * 4,
    *(existence, together, duration, appointment, purchase, gift, languages, placing, disposal, handing_over),
    *(relative_object, relative_subject, relative_in_object, because_of_weather, because_of_health),
    *(despite_weather, despite_flaw, if_dry, if_free, afterwards, interrupted),
]


# Questions


def did_question(rng: Random) -> Text:
    who, act, when = asked_about(rng), action(rng, definite), rng.choice(words.PAST_TIMES)
    return Text(f"did {who.en} {act.verb} {act.rest} {when.en}", f"{who.zh}{when.zh}{act.zh}了吗")


def want_question(rng: Random) -> Text:
    who, act = asked_about(rng), action(rng, indefinite)
    return Text(f"{who.present('do')} {who.en} want to {act.verb} {act.rest}", f"{who.zh}想{act.zh}吗")


def ever_question(rng: Random) -> Text:
    who, city = asked_about(rng), rng.choice(words.CITIES + words.FOREIGN_CITIES + words.BUILDINGS)
    return Text(f"{who.present('have')} {who.en} ever been to {city.en}", f"{who.zh}去过{city.zh}吗")


def what_question(rng: Random) -> Text:
    who, verb, when = asked_about(rng), rng.choice(VERBS), maybe(rng, words.PAST_TIMES)
    place = rng.choice(verb.places)
    return Text(f"what did {who.en} {verb.en} {place.en} {when.en}", f"{who.zh}{when.zh}{at(place)}{verb.zh}了什么")


def where_or_when_question(rng: Random) -> Text:
    who, verb = asked_about(rng), rng.choice(VERBS)
    word = rng.choice([Text("where", "在哪里"), Text("when", "什么时候")])
    thing = specific(rng, rng.choice(verb.objects))
    return Text(f"{word.en} did {who.en} {verb.en} {thing.en}", f"{who.zh}是{word.zh}{verb.zh}的{thing.zh}")


def who_question(rng: Random) -> Text:
    act, when = transitive(rng, VERBS + words.ACCIDENTS, specific), maybe(rng, words.PAST_TIMES)
    return Text(f"who {past(act.verb)} {act.rest} {when.en}", f"{when.zh}谁{act.zh_done}")


def why_question(rng: Random) -> Text:
    who, act = asked_about(rng), action(rng, generic)
    en = f"why {who.present('do')}n't {who.en} like {ing_form(act.verb)} {act.rest}"
    return Text(en, f"{who.zh}为什么不喜欢{act.zh}")


def how_many_question(rng: Random) -> Text:
    who, verb, when = asked_about(rng), rng.choice(VERBS), maybe(rng, words.PAST_TIMES)
    things = counted(rng.choice(verb.objects), plural=True)
    return Text(f"how many {things.en} did {who.en} {verb.en} {when.en}", f"{who.zh}{when.zh}{verb.zh}了几{things.zh}")


QUESTIONS: list[Pattern] = [
    *(did_question, want_question, ever_question, what_question),
    *(where_or_when_question, who_question, why_question, how_many_question),
]


def sentence(rng: Random) -> Text:
    """One cased and punctuated sentence, with its translation."""
    pattern = rng.choice(STATEMENTS + QUESTIONS)
    text, stop = pattern(rng), Text("?", "？") if pattern in QUESTIONS else Text(".", "。")
    en = " ".join(text.en.split())  # Optional parts leave gaps.
    return Text(en[0].upper() + en[1:] + stop.en, text.zh + stop.zh)
