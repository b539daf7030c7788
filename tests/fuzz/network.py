"""URLs, pages, what passes through the proxy, and the messages of `remote_tools`."""

import asyncio
import gzip
import ipaddress
import os
import re
import socket
import zlib
from contextlib import closing, suppress
from unittest import mock

from .targets import seeded


@seeded("http://u:p@a.test:80/x?y#z", "https://[::ffff:10.0.0.1]/", "http://0x7f.1", "//é.de")
def urls(folder):
    from toolkeep import ToolError
    from toolkeep._config.settings import WebSettings
    from toolkeep._policy.addresses import check_url

    settings = WebSettings(deny_hosts=("b.test",))

    def target(text):
        try:
            url = check_url(text, settings)
        except ToolError:
            return
        host = url.raw_host
        assert check_url(str(url), settings).raw_host == host
        assert not host.lower().rstrip(b".").endswith(b".b.test")
        with suppress(socket.gaierror):  # with this flag, no packet is sent
            for *_, (address, *_) in socket.getaddrinfo(host, 80, flags=socket.AI_NUMERICHOST):
                assert ipaddress.ip_address(address).is_global

    yield target


@seeded(
    "CONNECT a.test:443 HTTP/1.1\r\nHost: a.test\r\n\r\n",
    "POST http://u:p@[::1]:80/a?b HTTP/1.1\r\nHost: b\r\nContent-Length: 1\r\n\r\nx",
)
def proxy(folder):
    import h11

    from toolkeep._config.settings import ToolSettings
    from toolkeep._web.proxy.server import serve
    from toolkeep._web.proxy.stream import Stream
    from toolkeep._web.proxy.upstream import Upstream

    upstream = Upstream(ToolSettings(), hosts=[])  # which allows no host
    upstream._connect = mock.Mock(side_effect=AssertionError("a host was let through"))

    async def answer(connection):
        with closing(await Stream.of(connection, h11.SERVER)) as client:
            await serve(client, upstream, lambda outcome: None)

    def target(text):
        command, ours = socket.socketpair()
        with command:
            command.sendall(os.fsencode(text))
            command.shutdown(socket.SHUT_WR)
            runner.run(answer(ours))
            assert command.recv(12) in (b"HTTP/1.1 400", b"HTTP/1.1 403") or not text

    with asyncio.Runner() as runner:
        yield target


@seeded(
    "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\na",
    "HTTP/1.1 407 hunter2\r\nA: hunter2\r\nTransfer-Encoding: chunked\r\n\r\n"
    "4\r\nhunt\r\n3\r\ner2\r\n0\r\n\r\n",
)
def proxy_answers(folder):
    import h11

    from toolkeep._web.proxy.server import _send_response
    from toolkeep._web.proxy.stream import Stream

    async def pass_on(from_server, from_command):
        with (
            closing(await Stream.of(from_server, h11.CLIENT)) as server,
            closing(await Stream.of(from_command, h11.SERVER)) as client,
        ):
            request = await client.receive()
            await server.send(request, h11.EndOfMessage())
            with suppress(h11.ProtocolError):  # for which the proxy resets the connection
                await _send_response(server, client, ["hunter2"])

    def target(text):
        """A company proxy's password must not reach the command in an error."""
        (command, from_command), (server, from_server) = socket.socketpair(), socket.socketpair()
        with command, server, command.makefile("rb") as received:
            command.sendall(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n")
            server.sendall(os.fsencode(text))
            server.shutdown(socket.SHUT_WR)
            runner.run(pass_on(from_server, from_command))
            answer = received.read()
        assert not (re.match(rb"HTTP/1.1 [45]", answer) and b"hunter2" in answer)

    with asyncio.Runner() as runner:
        yield target


@seeded(
    "<table><tr><th rowspan=2 colspan=2>a<td><svg><title>b</title></svg><tr><td><img alt=c>",
    "<ol type=i start=3 reversed><li value=7 hidden>a<li style='list-style:none'>b</ol><nav><a>c",
    "<math><mfrac><mi>a</mi><mn>2</mn></mfrac></math><pre><b>c<br></pre><iframe src=//d></iframe>",
    "<select><option selected>a</select><input value=b><progress value=1><dialog><noscript>c",
)
def html(folder):
    from html_to_markdown import InvalidInputError

    from toolkeep._web.converter import bare_text, to_markdown

    def target(text):
        page = text.encode(errors="replace").decode()
        with suppress(InvalidInputError):  # it seems binary, so the bare text is given
            to_markdown(page, "http://a.test/").markdown.encode()
        bare_text(page)

    yield target


@seeded(*map(os.fsdecode, (gzip.compress(b"a" * 99, mtime=0) * 2, zlib.compress(b"abc" * 9))))
def packed_bodies(folder):
    from toolkeep._web.inflater import Inflater

    def inflated(pieces):
        with suppress(zlib.error):
            return b"".join(map(Inflater(room=1000).inflate, pieces))
        return None

    def target(text):
        """Where the chunks end makes no difference."""
        body = os.fsencode(text)
        whole, in_bytes = inflated([body]), inflated(bytes([byte]) for byte in body)
        assert len(whole or b"") <= 1000
        assert whole == in_bytes or None in (whole, in_bytes)

    yield target


@seeded(
    "POST /?k=P HTTP/1.1\r\nHost: a.test\r\nAuthorization: Basic dTpQ\r\nA: P\r\n"
    "Content-Type: application/json\r\nContent-Length: 2\r\n\r\n{}§"
    "HTTP/1.1 200 Z\r\nA: Z\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n",
    "GET / HTTP/1.1\r\nHost: a.test\r\n\r\n§HTTP/1.1 200 OK\r\nContent-Type: a/zip\r\n\r\nZ",
    "GET / HTTP/1.0\r\n\r\n§HTTP/1.1 404 No\r\nContent-Encoding: identity\r\n\r\nno key Z",
)
def sent_secrets(folder):
    import h11
    import httpx

    from toolkeep._policy.secrets.placeholders import SentSecret
    from toolkeep._web.proxy.secrets.reply import Reply, Withheld, stand_ins
    from toolkeep._web.proxy.secrets.request import Outgoing, Refused, check_request
    from toolkeep._web.proxy.secrets.swapping import Swap
    from toolkeep._web.proxy.stream import Stream

    secret = SentSecret("KEY", "stand-in-stand-in", "real/value+of&key", ("a.test",))

    async def exchange(from_command, from_server):
        with (
            closing(await Stream.of(from_command, h11.SERVER)) as client,
            closing(await Stream.of(from_server, h11.CLIENT)) as server,
            suppress(h11.ProtocolError, Refused, Withheld),
        ):
            if not isinstance(request := await client.receive(), h11.Request):
                return
            check_request(request, httpx.URL("https://a.test"))
            await (outgoing := Outgoing(request, [secret])).read_small_body(client)
            await server.send(outgoing.head(b"", request.target, [(b"Host", b"a.test")]))
            await outgoing.send_body(client, server)
            if isinstance(response := await server.receive(), h11.Response):
                reply = Reply(request.method, response, Swap(stand_ins([secret])))
                await reply.pass_on(server, client, [])

    def target(text):
        """The input is `request§reply`, with =P for the placeholder and Z for the value."""
        request, _, reply = text.partition("§")
        (command, from_command), (server, from_server) = socket.socketpair(), socket.socketpair()
        with command, server, command.makefile("rb") as received:
            command.sendall(os.fsencode(request.replace("=P", f"={secret.placeholder}")))
            server.sendall(os.fsencode(reply.replace("Z", secret.value)))
            for end in (command, server):
                end.shutdown(socket.SHUT_WR)
            runner.run(exchange(from_command, from_server))
            with suppress(ConnectionResetError):
                assert secret.value.encode() not in received.read()

    with asyncio.Runner() as runner:
        yield target


@seeded(
    'write_file§u§{"path": "a", "content": "\\ud800"}',
    'shell_exec§§{"command": "ls", "timeout": 1e3, "hosts": ["a.test:443"], "workdir": "."}',
    'edit_file§u§{"path": "a", "old_string": "a", "new_string": "b", "replace_all": "true"}',
    "diff§u§1-0a1b2c",
)
def remote_requests(folder):
    from toolkeep import workspace_tools
    from toolkeep.mcp import _wire
    from toolkeep.mcp._remote_server import Handlers

    def target(text):
        """The input is `name§user§arguments`. Calls are judged, and none is run."""
        name, user, arguments = ["", "", *text.split("§", 2)][-3:]
        if name in ("diff", "restore"):
            params = _wire.HistoryParams(action=name, user=user, checkpoint=arguments)
            answer = runner.run(far._history(None, params))
        else:
            params = _wire.CheckParams(
                name=name, user=user, arguments=arguments, wants_preview=True
            )
            answer = runner.run(far._check(None, params))
            assert not answer.reason.startswith("the policy"), answer.reason
        answer.model_dump_json()

    (folder / "ws").mkdir()
    (folder / "ws/a").write_text("a\n")
    config = {"tools": {"undo": {"path": folder / "state"}, "shell": {"sandbox": "off"}}}
    tools = workspace_tools(
        folder / "ws", preset="developer", config=config, approve=lambda _: False
    )
    with tools, asyncio.Runner() as runner:
        tools.checkpoint()
        far = Handlers(tools, tools)
        yield target


@seeded(
    '{"result": {"content": [{"type": "text", "text": "a"}], "isError": true}, "files": ["a"]}',
    '{"result": {"content": [{"type": "image", "data": "YQ==", "mimeType": "image/png"}]}}',
)
def remote_answers(folder):
    from pydantic import ValidationError

    from toolkeep import ToolError
    from toolkeep.mcp import _wire
    from toolkeep.mcp._content import from_tool_result

    def target(text):
        with suppress(ValidationError, ToolError):
            result = from_tool_result(_wire.Executed.model_validate_json(os.fsencode(text)).result)
            assert all(isinstance(image.data, bytes) for image in result.images)

    yield target
