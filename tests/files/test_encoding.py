import codecs

import pytest

SENTENCES = [
    *[("cp1252", text) for text in ("café", "n=1 é", "Größe: 5 m²", "“quoted” – 5 €")],
    *[("cp1252", text) for text in ("São João", "© 2020 Müller")],
    ("cp1251", "x = 1\n" * 2000 + "# Привет, это обычный текст\n" + "x = 1\n" * 2000 + "ы"),
    ("iso8859-2", "Zażółć gęślą jaźń, powiedział nauczyciel w szkole."),
    ("mac_roman", "Die Größe der Datei überschreitet das zulässige Maß für Anhänge."),
    ("cp1252", "x = 1\n" * 100_000 + "# résumé"),
    ("cp1251", "\x1b[31mПривет\x1b[0m, это \x1b[1mобычный\x1b[0m текст на русском языке."),
    ("cp1252", "„Viel Spaß“"),
    ("koi8_r", "# coding: koi8-r\nx = 'да'"),
    ("cp1251", "Привет, это обычный текст на русском языке."),
    ("koi8_r", "Привет, это обычный текст на русском языке."),
    ("cp1250", "Zażółć gęślą jaźń, powiedział nauczyciel w szkole."),
    ("cp1253", "Καλημέρα, αυτό είναι ένα απλό κείμενο."),
    ("cp1254", "Günaydın, bugün hava çok güzel ve dışarı çıkacağız."),
    ("shift_jis", "これは日本語のテキストファイルです。"),
    ("gbk", "这是一个普通的中文文本文件，用来测试。"),
    ("euc_kr", "이것은 한국어로 쓴 보통 텍스트 파일입니다."),
    *[
        (codec, "hi é\r\n北京")
        for codec in ("utf-16", "utf-32", "utf-16-le", "utf-16-be", "utf-32-le")
    ],
]
# Too short or too odd for statistics.
MISJUDGED = [
    *[
        ("cp1252", text)
        for text in (
            "café au lait",
            "it’s fine",
            "£20",
            "año,niño",
            "21°C ± 2",
            "Øre",
            "Zoë Brontë;Besançon",
        )
    ],
    ("mac_roman", "José and Zoë met at the café in München, naïve as ever."),
    ("cp1250", "Příliš žluťoučký kůň úpěl ďábelské ódy."),
]


def shown(text):
    rows = text.split("\n")
    return [row.partition("\t")[2] for row in rows if not row.startswith("[")]


@pytest.mark.parametrize(("codec", "text"), SENTENCES, ids=lambda value: value[:12])
def test_text_is_read_and_found_in_its_encoding_which_is_named(ws, call, codec, text):
    (ws / "f").write_bytes(text.encode(codec))
    lines = text.strip().splitlines()
    page = call("read_file", path="f", offset=len(lines))
    assert shown(page) == lines[-1:] and "\n[encoding: " in page
    found = call("search_files", pattern=lines[-1], literal=True)
    assert f"f:{len(lines)}:{lines[-1]}" in found.split("\n")


@pytest.mark.parametrize(("codec", "text"), MISJUDGED)
def test_a_guess_is_named_and_can_be_corrected(ws, call, codec, text):
    (ws / "f").write_bytes(f"{text} 1".encode(codec))
    assert "(a guess)]" in call("read_file", path="f")
    assert "(a guess)]" in call("edit_file", path="f", old_string=" 1", new_string=" 2")
    assert shown(call("read_file", path="f", encoding=codec)) == [f"{text} 2"]
    call("edit_file", path="f", old_string=f"{text} 2", new_string=f"é{text}", encoding=codec)
    assert (ws / "f").read_bytes() == f"é{text}".encode(codec)


@pytest.mark.parametrize(
    ("stored", "asked"),
    [("utf-8-sig", "utf-8"), ("utf-8", "utf-8-sig"), ("utf-16", "utf-16"), ("utf-16-le", "utf-16")],
)
def test_a_named_encoding_neither_adds_nor_drops_a_bom(ws, call, stored, asked):
    (ws / "f").write_text("aé", stored)
    assert shown(call("read_file", path="f", encoding=asked)) == ["aé"]
    call("edit_file", path="f", old_string="a", new_string="b", encoding=asked)
    assert (ws / "f").read_bytes() == "bé".encode(stored)


@pytest.mark.parametrize("text", ["BMW é", "MZ", "# coding: koi8-r\né", "\x1b[1mé\x1b[0m", "联通"])
def test_valid_utf8_is_never_taken_for_anything_else(ws, call, text):
    (ws / "f").write_text(text)
    assert shown(call("read_file", path="f")) == text.split("\n")


def test_utf8_needs_no_note_and_its_bom_is_not_shown(ws, call):
    (ws / "f").write_text("é\n", "utf-8-sig")
    assert call("read_file", path="f") == "     1\té"
    assert call("search_files", pattern="^é$") == "f:1:é"


def test_utf8_with_a_stray_byte_reads_right_once_it_is_named(ws, call):
    (ws / "f").write_bytes("naïve café ".encode() + b"\xff 1")
    assert "(a guess)]" in call("read_file", path="f")
    page = call("read_file", path="f", encoding="utf-8")
    assert "naïve café \ufffd 1\n[bytes that aren't valid utf-8" in page
    call("edit_file", path="f", old_string="1", new_string="→", encoding="utf-8")
    assert (ws / "f").read_bytes() == "naïve café ".encode() + b"\xff " + "→".encode()


def test_naming_an_encoding_reads_what_passes_for_binary_unless_it_is_utf8(ws, call, refused):
    (ws / "f").write_bytes(b"caf\xe9\0\0\1")
    assert "name its encoding" in refused("read_file", path="f", encoding="utf-8")
    assert "café\\0" in call("read_file", path="f", encoding="cp1252")


def test_public_samples_read_right_and_survive_an_edit(ws, call, data):
    samples = sorted((data / "encodings").iterdir())
    assert samples
    for sample in samples:
        raw = sample.read_bytes()
        text = raw.decode(codecs.lookup(sample.stem).name).removeprefix("\ufeff")
        (ws / "f").write_bytes(raw)
        lines = text.replace("\r\n", "\n").removesuffix("\n").split("\n")
        assert shown(call("read_file", path="f")) == lines, sample.name
        line = max((line for line in lines if text.count(line) == 1), key=lambda s: len(ascii(s)))
        call("edit_file", path="f", old_string=line, new_string=f"<<\n{line[::-1]}>>")
        assert (ws / "f").read_bytes() != raw
        call("edit_file", path="f", old_string=f"<<\n{line[::-1]}>>", new_string=line)
        assert (ws / "f").read_bytes() == raw, sample.name
