"""Which of chardet's arguments read the most texts right.

The texts are this machine's translated program messages, stored in each language's code pages.
"""

import gettext
import random
from collections import Counter
from contextlib import suppress
from pathlib import Path

import chardet

from toolkeep._files.encoding import CANDIDATES, non_ascii_lines

from .measure import row, table

CODE_PAGES = {
    **dict.fromkeys(["es", "pt_BR", "it", "sv", "da", "nl", "fi"], "cp1252"),
    **dict.fromkeys(["de", "fr"], "cp1252 mac-roman cp850"),
    **dict.fromkeys(["pl", "cs", "hu"], "cp1250 iso8859-2"),
    **dict.fromkeys(["uk", "bg"], "cp1251"),
    "ru": "cp1251 koi8-r cp866 iso8859-5",
    "el": "cp1253 iso8859-7",
    "tr": "cp1254",
    "he": "cp1255",
    "ar": "cp1256",
    "lt": "cp1257",
    "th": "cp874",
    "ja": "cp932 euc_jp",
    "zh_CN": "gbk",
    "zh_TW": "big5",
    "ko": "cp949",
}
KINDS = ["One Western line", "One other line", "20 lines", "One line among code"]


def messages(language, codec):
    for path in sorted(Path("/usr/share/locale", language).glob("LC_MESSAGES/*.mo")):
        catalog = {}
        with path.open("rb") as file, suppress(ValueError, LookupError):
            catalog = gettext.GNUTranslations(file)._catalog
        for text in catalog.values() if not path.name.startswith("iso") else ():
            is_line = len(text) < 90 and "\n" not in text
            if (
                is_line
                and not text.isascii()
                and text.encode(codec, "ignore").decode(codec) == text
            ):
                yield f"{text}\n"


def samples():
    rng, code = random.Random(0), Path(gettext.__file__).read_text().encode("ascii", "ignore")
    code = code[:4000].decode()
    for language, codecs in CODE_PAGES.items():
        for codec in codecs.split():
            if len(lines := list(messages(language, codec))) < 30:
                continue
            for line in rng.sample(lines, 12):
                yield KINDS[0 if codec == "cp1252" else 1], codec, line
            for _ in range(4):
                yield KINDS[2], codec, "".join(rng.sample(lines, 20))
                yield KINDS[3], codec, f"{code}\n# {rng.choice(lines)}{code}"


def main():
    texts = list(samples())
    if not texts:
        print("Skipped: this machine has no translated messages.")
        return
    ours = {"include_encodings": CANDIDATES}
    choices = {
        "Defaults": (bytes, {}),
        "The modern web's encodings": (bytes, {"encoding_era": chardet.EncodingEra.MODERN_WEB}),
        "Our list": (bytes, ours),
        "Our list, on the lines that aren't ASCII (in use)": (non_ascii_lines, ours),
        "The same with `prefer_superset`": (non_ascii_lines, ours | {"prefer_superset": True}),
    }
    totals = Counter(kind for kind, _, _ in texts)
    table("Texts read right", *(f"{kind}, of {totals[kind]}" for kind in KINDS))
    for name, (sample, arguments) in choices.items():
        right = Counter()
        for kind, codec, text in texts:
            data = text.encode(codec)
            found = chardet.detect(sample(data), compat_names=False, **arguments)["encoding"]
            right[kind] += data.decode(found or "ascii", "replace") == text
        row(name, *(right[kind] for kind in KINDS))
