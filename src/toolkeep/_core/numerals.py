"""An item's number, as lists in documents and pages write it."""

from collections.abc import Sequence
from string import ascii_lowercase

_MAX_SPELLED = 3999
_ROMAN = {1000: "m", 900: "cm", 500: "d", 400: "cd", 100: "c", 90: "xc", 50: "l", 40: "xl"}
_ROMAN |= {10: "x", 9: "ix", 5: "v", 4: "iv", 1: "i"}
_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen""".split()  # noqa: SIM905
_TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
_ORDINAL_ENDINGS = {"one": "first", "two": "second", "three": "third", "ve": "fth", "ght": "ghth"}
_ORDINAL_ENDINGS |= {"nine": "ninth", "y": "ieth"}
# Past its end, an alphabet's letters are doubled: z, aa, bb.
_ALPHABETS: dict[str, Sequence[str]] = {
    "lowerLetter": ascii_lowercase,
    "russianLower": "абвгдежзиклмнопрстуфхцчшщыэюя",
    "hebrew2": "אבגדהוזחטיכלמנסעפצקרשת",
    "arabicAlpha": "أبتثجحخدذرزسشصضطظعغفقكلمنهوي",
    "ganada": "가나다라마바사아자차카타파하",
    "aiueoFullWidth": "アイウエオカキクケコサシスセソタチツテトナニヌネノハヒフヘホマミムメモ",
    "ideographTraditional": "甲乙丙丁戊己庚辛壬癸",
    "chicago": "*†‡§",
}
_CAPITALS = {"upperLetter": "lowerLetter", "upperRoman": "lowerRoman"}
_CAPITALS |= {"russianUpper": "russianLower"}
_HAN = ("chineseCounting", "japaneseCounting", "taiwaneseCounting")


def numeral(number: int, style: str) -> str:
    """The styles have Word's names. Any other gives digits, which mean the same."""
    if style in ("none", "bullet"):
        return ""
    if style == "decimalZero":
        return f"{number:02}"
    if not 0 < number <= _MAX_SPELLED:
        return str(number)
    if style in _CAPITALS:
        return numeral(number, _CAPITALS[style]).upper()
    if letters := _ALPHABETS.get(style):
        rounds, index = divmod(number - 1, len(letters))
        return letters[index] * (rounds + 1)
    match style:
        case "lowerRoman":
            return _roman(number)
        case "ordinal":
            return f"{number}{_ordinal(_words(number % 100))[-2:]}"
        case "cardinalText" if number < 100:
            return _words(number).capitalize()
        case "ordinalText" if number < 100:
            return _ordinal(_words(number)).capitalize()
        case _ if style.startswith("decimalEnclosedCircle") and number <= 20:
            return chr(ord("①") + number - 1)
        case _ if style.startswith(_HAN) and number < 100:
            tens, ones = (" 一二三四五六七八九"[digit].strip() for digit in divmod(number, 10))
            return f"{tens}十{ones}".removeprefix("一") if tens else ones
    return str(number)


def _roman(number: int) -> str:
    text = ""
    for value, letters in _ROMAN.items():
        count, number = divmod(number, value)
        text += letters * count
    return text


def _words(number: int) -> str:
    if number < len(_SMALL):
        return _SMALL[number]
    tens, ones = divmod(number, 10)
    return _TENS[tens - 2] + (f"-{_SMALL[ones]}" if ones else "")


def _ordinal(words: str) -> str:
    for ending, ordinal in _ORDINAL_ENDINGS.items():
        if words.endswith(ending):
            return words.removesuffix(ending) + ordinal
    return f"{words}th"
