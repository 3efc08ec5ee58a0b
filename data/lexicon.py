"""The words of the sample, and which of them go together.

Tables are strings: commas or line breaks separate entries, and slashes separate an entry's fields.
"""

import re
from typing import NamedTuple


class Text(NamedTuple):
    en: str
    zh: str


class Noun(NamedTuple):
    en: str
    zh: str
    measure: str
    unit: str  # What English counts an uncountable noun in: a *cup* of tea. Empty for countable nouns.
    adjectives: list[Text]


class Verb(NamedTuple):
    en: str
    zh: str
    objects: list[Noun]
    places: list[Text]


class Activity(NamedTuple):
    """Chinese keeps the verb and its fixed object apart, since a duration goes between them."""

    verb: str
    rest: str
    zh_verb: str
    zh_rest: str
    places: list[Text]


def _rows(table: str) -> list[list[str]]:
    return [entry.strip().split("/") for entry in re.split(r"[,\n]", table) if entry.strip()]


def _texts(table: str) -> list[Text]:
    return [Text(*row) for row in _rows(table)]


def _nouns(table: str, adjectives: list[Text]) -> list[Noun]:
    return [Noun(en, zh, measure, "".join(unit), adjectives) for en, zh, measure, *unit in _rows(table)]


def _activities(table: str, places: list[Text]) -> list[Activity]:
    return [Activity(verb, rest, zh_verb, zh_rest, places) for verb, rest, zh_verb, zh_rest in _rows(table)]


# Adjectives

COLOURS = _texts("red/红色, blue/蓝色, green/绿色, yellow/黄色, black/黑色, white/白色, grey/灰色, purple/紫色")
SIZES = _texts("big/大, small/小")
PRICES = _texts("expensive/贵, cheap/便宜")
AGES = _texts("new/新, old/旧")
FRESH = _texts("fresh/新鲜")
TASTY = _texts("tasty/好吃")
PRETTY = _texts("beautiful/漂亮")
HEAVY = _texts("heavy/重")
FLAWS = _texts("expensive/贵, old/旧, ugly/难看")
OPINIONS = _texts("interesting/有趣, boring/无聊, long/长, famous/有名")
TRAITS = _texts("young/年轻, tall/高, clever/聪明, busy/忙, friendly/友好, brave/勇敢, honest/诚实, careful/细心")
# Before a noun, these take no 的.
BARE_ADJECTIVES = {"大", "小", "新", "旧", "热"}

# People

NAMES = _texts("""
    Tom/汤姆, Mary/玛丽, Anna/安娜, David/大卫, Peter/彼得, Lucy/露西, Jack/杰克, Emma/艾玛, Henry/亨利, Linda/琳达
    Li Ming/李明, Wang Fang/王芳, Zhang Wei/张伟, Liu Yang/刘洋, Chen Jing/陈静, Zhao Lei/赵磊
""")
ACQUAINTANCES = _texts("friend/朋友, neighbour/邻居, classmate/同学, colleague/同事, roommate/室友, boss/老板")
RELATIONS = ACQUAINTANCES + _texts("""
    mother/妈妈, father/爸爸, son/儿子, daughter/女儿, uncle/叔叔, aunt/阿姨, grandfather/爷爷, grandmother/奶奶
    elder brother/哥哥, younger brother/弟弟, elder sister/姐姐, younger sister/妹妹
""")
PEOPLE = _nouns(
    """
    teacher/老师/位, doctor/医生/位, nurse/护士/位, lawyer/律师/位, engineer/工程师/位, professor/教授/位
    writer/作家/位, reporter/记者/位, driver/司机/位, manager/经理/位, singer/歌手/位, actor/演员/位, guest/客人/位
    student/学生/个, worker/工人/个, farmer/农民/个, tourist/游客/个, man/男人/个, woman/女人/个
    """,
    TRAITS,
)
LANGUAGES = _texts("English/英语, Chinese/汉语, French/法语, German/德语, Japanese/日语, Russian/俄语")

# Animals

PETS = _nouns(
    "cat/猫/只, dog/狗/只, rabbit/兔子/只, parrot/鹦鹉/只, turtle/乌龟/只, hamster/仓鼠/只",
    SIZES + _texts("cute/可爱, clever/聪明"),
)
FARM_ANIMALS = _nouns(
    "horse/马/匹, cow/奶牛/头, pig/猪/头, goat/山羊/只, duck/鸭子/只, goose/鹅/只, donkey/驴/头",
    _texts("white/白色, black/黑色, strong/强壮, fat/肥"),
)
WILD_ANIMALS = _nouns(
    """
    panda/熊猫/只, tiger/老虎/只, lion/狮子/头, elephant/大象/头, monkey/猴子/只, fox/狐狸/只, wolf/狼/只
    bear/熊/只, zebra/斑马/匹, giraffe/长颈鹿/只
    """,
    _texts("strong/强壮, quiet/安静") + PRETTY,
)

# Food

FRUIT = _nouns(
    """
    apple/苹果/个, banana/香蕉/根, orange/橙子/个, pear/梨/个, peach/桃子/个, mango/芒果/个, strawberry/草莓/颗
    cherry/樱桃/颗, plum/李子/个
    """,
    SIZES + FRESH + _texts("sweet/甜, sour/酸"),
)
VEGETABLES = _nouns(
    "potato/土豆/个, tomato/西红柿/个, carrot/胡萝卜/根, onion/洋葱/个, cucumber/黄瓜/根, pumpkin/南瓜/个",
    SIZES + FRESH,
)
SNACKS = _nouns(
    "dumpling/饺子/个, sandwich/三明治/个, hamburger/汉堡/个, cake/蛋糕/个, biscuit/饼干/块, mooncake/月饼/块", TASTY
)
DISHES = _nouns("rice/米饭/碗/bowl, fried rice/炒饭/碗/bowl, tofu/豆腐/盘/plate, salad/沙拉/盘/plate", TASTY)
GROCERIES = _nouns(
    "beef/牛肉/公斤/kilo, pork/猪肉/公斤/kilo, mutton/羊肉/公斤/kilo, bread/面包/袋/bag, egg/鸡蛋/个", FRESH + PRICES
)
HOT_DRINKS = _nouns("tea/茶/杯/cup, coffee/咖啡/杯/cup", _texts("hot/热, strong/浓"))
COLD_DRINKS = _nouns("milk/牛奶/瓶/bottle, juice/果汁/瓶/bottle, beer/啤酒/瓶/bottle", FRESH + PRICES)

# Things

BOOKS = _nouns("book/书/本, novel/小说/本, magazine/杂志/本", _texts("interesting/有趣, thick/厚") + AGES)
WRITINGS = _nouns("letter/信/封, email/邮件/封, report/报告/份", _texts("long/长, short/短, important/重要"))
LITERATURE = _nouns("poem/诗/首, article/文章/篇, story/故事/个", OPINIONS)
FILMS = _nouns("film/电影/部, documentary/纪录片/部, cartoon/动画片/部", OPINIONS)
CLOTHES = _nouns(
    "shirt/衬衫/件, coat/外套/件, sweater/毛衣/件, skirt/裙子/条, scarf/围巾/条, hat/帽子/顶, jacket/夹克/件",
    COLOURS + AGES + PRICES + PRETTY,
)
DEVICES = _nouns(
    "computer/电脑/台, phone/手机/部, camera/相机/台, watch/手表/块, radio/收音机/台, lamp/台灯/盏", AGES + PRICES
)
VEHICLES = _nouns("car/汽车/辆, bicycle/自行车/辆, motorcycle/摩托车/辆, truck/卡车/辆", COLOURS + AGES + PRICES)
FURNITURE = _nouns("table/桌子/张, chair/椅子/把, sofa/沙发/张, bed/床/张, bookcase/书架/个", AGES + SIZES + HEAVY)
TABLEWARE = _nouns("cup/杯子/个, bowl/碗/个, plate/盘子/个, teapot/茶壶/把, vase/花瓶/个", COLOURS + SIZES + PRETTY)
BELONGINGS = _nouns(
    "umbrella/雨伞/把, wallet/钱包/个, pen/钢笔/支, pencil/铅笔/支, backpack/背包/个, notebook/笔记本/个",
    COLOURS + AGES,
)
PORTABLE = BOOKS + CLOTHES + DEVICES + TABLEWARE + BELONGINGS
GOODS = PORTABLE + VEHICLES + FURNITURE
FOOD = FRUIT + SNACKS + DISHES
DRINKS = HOT_DRINKS + COLD_DRINKS
ANIMALS = PETS + FARM_ANIMALS + WILD_ANIMALS

# Places. The Chinese leaves out 在, which depends on the construction.

HOME = _texts("at home/家里")
KITCHEN = HOME + _texts("in the kitchen/厨房里")
ROOMS = _texts("in the living room/客厅里, in the bedroom/卧室里")
YARD = _texts("in the yard/院子里, in the garden/花园里")
GARAGE = _texts("in the garage/车库里, in the yard/院子里")
DESKS = HOME + _texts("in the library/图书馆里, in the classroom/教室里, in the office/办公室里")
TRAVELLING = _texts("on the train/火车上, on the plane/飞机上, at the airport/机场, at the station/车站")
EATERIES = KITCHEN + _texts("at the restaurant/饭馆, in the canteen/食堂里, at the hotel/酒店")
MARKETS = _texts("at the market/市场, at the supermarket/超市")
SHOPS = _texts("at the shop/商店, at the mall/商场, online/网上")
WATERSIDE = _texts("by the river/河边, by the lake/湖边, on the beach/海滩上")
OUTDOORS = WATERSIDE + _texts("in the park/公园里, in the square/广场上")
FIELDS = _texts("in the park/公园里, on the playground/操场上, at school/学校")
FARM = _texts("on the farm/农场里, in the village/村子里, on the grass/草地上")
ZOO = _texts("at the zoo/动物园")
SURFACES = _texts("""
    on the table/桌子上, on the chair/椅子上, on the sofa/沙发上, on the bed/床上, on the floor/地板上
    under the table/桌子下面, under the bed/床下面, behind the door/门后面, beside the window/窗户旁边
    in the box/箱子里, in the cupboard/柜子里, on the shelf/架子上
""")
LARDER = _texts("in the fridge/冰箱里, in the basket/篮子里, on the table/桌子上, in the kitchen/厨房里")
CITIES = _texts("""
    Beijing/北京, Shanghai/上海, Nanjing/南京, Chengdu/成都, Hangzhou/杭州, Guangzhou/广州, Wuhan/武汉, Tianjin/天津
""")
FOREIGN_CITIES = _texts("London/伦敦, Paris/巴黎, Tokyo/东京, Berlin/柏林, New York/纽约, Sydney/悉尼")
BUILDINGS = _texts("""
    the bank/银行, the hospital/医院, the museum/博物馆, the library/图书馆, the post office/邮局, the station/车站
    the airport/机场, the supermarket/超市, the cinema/电影院, the zoo/动物园, the park/公园, the bookshop/书店
""")
LOCAL_TRANSPORT = _texts("by bus/坐公交车, by taxi/坐出租车, by subway/坐地铁, by bicycle/骑自行车, on foot/走路")
LONG_TRANSPORT = _texts("by train/坐火车, by plane/坐飞机, by car/开车")

# Times and weather

WEEKDAYS = _texts("Monday/一, Tuesday/二, Wednesday/三, Thursday/四, Friday/五, Saturday/六, Sunday/日")
PAST_TIMES = _texts("""
    yesterday/昨天, yesterday morning/昨天上午, yesterday afternoon/昨天下午, last night/昨天晚上
    this morning/今天早上, last week/上周, last month/上个月, two days ago/两天前, three days ago/三天前
""") + [Text(f"last {day.en}", f"上周{day.zh}") for day in WEEKDAYS]
FUTURE_TIMES = _texts("""
    tomorrow/明天, tomorrow morning/明天上午, tomorrow afternoon/明天下午, tomorrow evening/明天晚上
    tonight/今晚, next week/下周, next month/下个月, this weekend/这个周末
""") + [Text(f"next {day.en}", f"下周{day.zh}") for day in WEEKDAYS]
REGULAR_TIMES = _texts("every day/每天, every week/每周, every morning/每天早上, every evening/每天晚上")
FREQUENCIES = _texts("often/经常, sometimes/有时, rarely/很少, never/从不, usually/通常")
BAD_WEATHER = _texts("raining/在下雨, snowing/在下雪, very cold/天气很冷, very hot/天气很热, very windy/风很大")
AILMENTS = _texts("ill/生病了, too tired/太累了, too busy/太忙了")

# Verbs

CHORES = [
    Verb("wash", "洗", FRUIT + VEGETABLES + TABLEWARE, KITCHEN),
    Verb("wash", "洗", CLOTHES, HOME + YARD),
    Verb("repair", "修", DEVICES + FURNITURE, HOME + GARAGE),
    Verb("repair", "修", VEHICLES, GARAGE),
    Verb("cut", "切", VEGETABLES, KITCHEN),
    Verb("make", "做", SNACKS + DISHES, KITCHEN),
    Verb("write", "写", WRITINGS + LITERATURE, DESKS),
    Verb("translate", "翻译", WRITINGS + LITERATURE, DESKS),
    Verb("feed", "喂", PETS, HOME + YARD),
    Verb("feed", "喂", FARM_ANIMALS, FARM),
]
PLEASURES = [
    Verb("eat", "吃", FOOD, EATERIES),
    Verb("drink", "喝", DRINKS, EATERIES + ROOMS),
    Verb("read", "读", BOOKS + LITERATURE, DESKS + ROOMS + TRAVELLING),
    Verb("watch", "看", FILMS, HOME + ROOMS + _texts("at the cinema/电影院")),
    Verb("draw", "画", ANIMALS, DESKS),
]
ERRANDS = [
    Verb("buy", "买", FRUIT + VEGETABLES + GROCERIES + COLD_DRINKS, MARKETS),
    Verb("buy", "买", PORTABLE + FURNITURE, SHOPS),
    Verb("sell", "卖", FRUIT + VEGETABLES, MARKETS),
    Verb("sell", "卖", PORTABLE, SHOPS),
    Verb("borrow", "借", BOOKS, _texts("at the library/图书馆, at school/学校")),
]
# Nobody plans these, so they appear only in the past.
ACCIDENTS = [
    Verb("lose", "丢", BELONGINGS + BOOKS + CLOTHES, TRAVELLING + OUTDOORS),
    Verb("find", "找到", BELONGINGS + BOOKS + CLOTHES, ROOMS + SURFACES),
    Verb("break", "打碎", TABLEWARE, EATERIES),
    Verb("see", "看见", WILD_ANIMALS, ZOO),
    Verb("see", "看见", PETS + FARM_ANIMALS, FARM),
    Verb("meet", "遇到", PEOPLE, TRAVELLING + OUTDOORS),
    Verb("receive", "收到", WRITINGS, HOME + _texts("in the office/办公室里")),
]
# The Chinese includes the result, which 把 and 被 require.
DISPOSALS = [
    Verb("sell", "卖掉", GOODS, []),
    Verb("eat", "吃掉", FOOD, []),
    Verb("drink", "喝掉", DRINKS, []),
    Verb("break", "打碎", TABLEWARE, []),
    Verb("break", "弄坏", DEVICES + FURNITURE, []),
    Verb("repair", "修好", DEVICES + VEHICLES, []),
    Verb("borrow", "借走", BOOKS + BELONGINGS, []),
]
OUTDOOR_ACTIVITIES = [
    *_activities("run//跑/步, walk//散/步, fish//钓/鱼, fly/kites/放/风筝, take/photos/拍/照片", WATERSIDE),
    *_activities("swim//游/泳", _texts("in the river/河里, in the lake/湖里, in the sea/海里")),
    *_activities("play/football/踢/足球, play/basketball/打/篮球, play/tennis/打/网球", FIELDS),
]
INDOOR_ACTIVITIES = [
    *_activities("work//工作/, study//学习/, practise/calligraphy/练/书法", DESKS),
    *_activities("sing//唱/歌, dance//跳/舞, play/chess/下/棋, play/the piano/弹/钢琴", HOME + ROOMS),
    *_activities("listen/to music/听/音乐, chat//聊/天, play/cards/打/牌", ROOMS + TRAVELLING),
]
INTENTIONS = _texts("want/想, plan/打算, need/需要, hope/希望")
OBLIGATIONS = _texts("must/必须, should/应该, can/可以")
REQUESTS = _texts("asked/请, reminded/提醒, advised/建议, allowed/允许")

# English forms that no spelling rule gives

IRREGULAR_VERBS = {
    verb: (past, participle)
    for verb, past, participle in _rows("""
        buy/bought/bought, sell/sold/sold, eat/ate/eaten, drink/drank/drunk, read/read/read, write/wrote/written
        make/made/made, cut/cut/cut, feed/fed/fed, draw/drew/drawn, lose/lost/lost, find/found/found, see/saw/seen
        break/broke/broken, meet/met/met, run/ran/run, swim/swam/swum, fly/flew/flown, take/took/taken, sing/sang/sung
    """)
}
IRREGULAR_S_FORMS = dict(
    _texts("""
        man/men, woman/women, goose/geese, wolf/wolves, scarf/scarves, potato/potatoes, tomato/tomatoes
        mango/mangoes, have/has, do/does, go/goes
    """)
)
DOUBLES_LAST_LETTER = {"cut", "run", "swim", "chat", "big", "hot", "fat"}
COMPARED_WITH_MORE = {"expensive", "beautiful", "interesting", "boring", "famous", "important", "honest", "careful"}

# Numbers

SMALL_NUMBERS = _texts("""
    one/一, two/二, three/三, four/四, five/五, six/六, seven/七, eight/八, nine/九, ten/十, eleven/十一, twelve/十二
    thirteen/十三, fourteen/十四, fifteen/十五, sixteen/十六, seventeen/十七, eighteen/十八, nineteen/十九
""")
TENS = _texts("twenty/二十, thirty/三十, forty/四十, fifty/五十, sixty/六十, seventy/七十, eighty/八十, ninety/九十")
