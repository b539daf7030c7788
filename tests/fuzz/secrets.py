"""Settings files, and text in which secrets are replaced."""

import os

from tests.fuzz.targets import seeded
from tests.secrets.samples import DOTENV, KEY, TOKEN, private_key


@seeded(
    DOTENV + '# OLD=a://u:p@h/x?k=v\nA="Server=db;Password=a b"\nB=["a", {"key": 1}]\nuse x',
    f'[a "b"]\nurl = https://u:p@h/\n//h/:_authToken={KEY}\n  more\n; note',
    '{"a": [1, {"password": "x\\"y"}], // c\n "b": null}',
    "[a.b]\nc.d = 'x' # e\n[[f]]\ntoken = " + '"""\nx"""\ng = <<END\nh\nEND',
    "a: &x\n  - password: !t x # c\nb: |\n  x\n---\n{c: *x}",
    '<a b="c"><!-- d --><add key="Password" value="x"/><e><![CDATA[f]]></e></a>',
    'machine h login u password "x y"\nh:1:d:u:p',
    private_key()[:140],
)
def settings_files(folder):
    from toolkeep._policy.secrets import formats, kinds
    from toolkeep._policy.secrets.placeholders import placeholder
    from toolkeep._policy.secrets.settings_file import SettingsFile

    every = [kind for kind in vars(formats).values() if isinstance(kind, formats.Format)]

    def target(text):
        content = os.fsencode(text.replace("Z", f" {KEY} ", 1))
        kinds.is_key(content)
        for kind in every:
            try:
                file = SettingsFile(content, kind)
                served = file.with_placeholders(lambda each: placeholder(b"key", each.raw))
            except ValueError:  # so it is served as filler
                continue
            assert len(served) == len(content) or content.startswith((b"\xff\xfe", b"\xfe\xff"))
            assert f" {KEY} ".encode() not in served, (kind, served)

    yield target


@seeded(f"a {KEY} Z\nSECRET_KEY={TOKEN[::-1]}\nhttps://u:{TOKEN[5:]}@h\n{private_key()[:140]}")
def secret_filter(folder):
    from toolkeep._policy.secrets.filter import Filter, KnownSecrets

    def target(text):
        known = KnownSecrets(lambda: b"key")
        known.learn([TOKEN])
        data, secrets = os.fsencode(text.replace("Z", TOKEN, 1)), Filter(known)
        filtered = secrets.data(data)
        assert len(filtered) == len(data) and TOKEN.encode() not in filtered
        streamed = b"".join(secrets.stream(data[at : at + 7] for at in range(0, len(data), 7)))
        assert len(streamed) == len(data) and TOKEN.encode() not in streamed

    yield target
