"""Made-up secrets. No file of the project holds one, since a scanner would take it for real."""

import base64
import random
import re
import string
import uuid

_ALPHABETS = {
    "hex": "0123456789abcdef",
    "HEX": "0123456789ABCDEF",
    "digits": string.digits,
    "alnum": string.ascii_letters + string.digits,
    "lower": string.ascii_lowercase + string.digits,
    "upper": string.ascii_uppercase + "234567",
    "b64": string.ascii_letters + string.digits + "+/",
    "url64": string.ascii_letters + string.digits + "-_",
}


def expand(template, seed=0):
    """With random characters for each `{hex:32}`, `{uuid}` and the like."""
    chance = random.Random(f"{seed} {template}")

    def fill(found):
        if not found[1]:
            return str(uuid.UUID(int=chance.getrandbits(128), version=4))
        return "".join(chance.choices(_ALPHABETS[found[1]], k=int(found[2])))

    return re.sub(rf"\{{(?:({'|'.join(_ALPHABETS)}):(\d+)|uuid)\}}", fill, template)


def private_key(seed=0, kind="RSA PRIVATE KEY"):
    body = base64.b64encode(random.Random(seed).randbytes(610)).decode()
    return "\n".join(
        [f"-----BEGIN {kind}-----", *re.findall(".{1,64}", body), f"-----END {kind}-----\n"]
    )


def shows(text, secret, size=8):
    """Whether any stretch of the secret is in the text. Its public prefix doesn't count."""
    secret = re.sub(r"\A(sk_live_|sk-proj-|ghp_|npm_)|-----[A-Z ]+-----", "", secret)
    return any(
        line[at : at + size] in text
        for line in secret.split()
        for at in range(max(1, len(line) - size + 1))
    )


KEY = expand("sk_live_{alnum:32}")
PASSWORD = expand("Pw{alnum:14}")
TOKEN = expand("{hex:40}")
DOTENV = f"""# Prices
RATE=0.2
export APP_NAME="My Shop"  # shown in the title
STRIPE_KEY={KEY}
DATABASE_URL=postgres://shop:{PASSWORD}@localhost:5432/shop
API_TOKEN='{TOKEN}'
"""
