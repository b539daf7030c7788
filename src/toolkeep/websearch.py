"""Search services for `web_search`: pass one as `workspace_tools(..., searcher=...)`."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from ._config.settings import WebSettings
from ._core.errors import ConfigError, ToolError
from ._policy.addresses import host_of, parse_url
from ._tools.web_search import Searcher, SearchHit
from ._web.client import fetch
from ._web.credentials import hidden, secrets_in
from ._web.request import Request
from ._web.route import check_route, proxy_of

__all__ = ["SearchHit", "Searcher", "SearxngSearcher", "TavilySearcher"]

_REQUEST_TIMEOUT = 25  # within the tool's deadline
# SearXNG takes such a word for a language, a time limit or an engine, and drops it.
_SEARXNG_SYNTAX = re.compile(r"(?<!\S)[:<!]\S+")
_Path = str | os.PathLike[str]
_Fields = tuple[object, object, object]  # of a SearchHit, as a service sent them


class TavilySearcher:
    """Tavily's search API. The key defaults to the variable TAVILY_API_KEY."""

    def __init__(
        self,
        api_key: str | None = None,
        *,
        base_url: str = "https://api.tavily.com",
        proxy: str | None = None,
        ca_bundle: _Path | None = None,
    ) -> None:
        key = os.environ.get("TAVILY_API_KEY", "") if api_key is None else api_key
        if not isinstance(key, str) or not re.fullmatch(r"[!-~]+", key := key.strip()):
            raise ConfigError("TavilySearcher needs a key: pass api_key, or set TAVILY_API_KEY")
        self._service = _Service("Tavily", base_url, proxy, ca_bundle, key)

    def __repr__(self) -> str:
        return f"TavilySearcher(base_url={self._service.shown!r})"

    def search(self, query: str, count: int = 5) -> list[SearchHit]:
        spent = "The account's usage limit is reached; tell the user"
        advice = {401: "The API key is wrong; tell the user", 403: spent, 432: spent, 433: spent}
        body = json.dumps({"query": query, "max_results": count}).encode()
        request = Request("POST", {"content-type": "application/json"}, body)
        return self._service.hits(_results(self._service.ask(request, {}, advice)), count)


class SearxngSearcher:
    """A SearXNG instance whose settings.yml lists json under search.formats."""

    def __init__(
        self, base_url: str, *, proxy: str | None = None, ca_bundle: _Path | None = None
    ) -> None:
        self._service = _Service("SearXNG", base_url, proxy, ca_bundle)

    def __repr__(self) -> str:
        return f"SearxngSearcher({self._service.shown!r})"

    def search(self, query: str, count: int = 5) -> list[SearchHit]:
        advice = {
            403: "Ask the user to add json to search.formats in its settings.yml",
            429: "Too many searches. If it goes on, ask the user to turn off its server.limiter",
        }
        words = _SEARXNG_SYNTAX.sub(r'"\g<0>"', query)
        answer = self._service.ask(Request(), {"q": words, "format": "json"}, advice)
        hits = self._service.hits(
            [*_answers(answer), *_results(answer), *_infoboxes(answer)], count
        )
        if not hits and (down := answer.get("unresponsive_engines")):  # it still answers 200
            raise ToolError(
                f"SearXNG found nothing, and some of its engines failed: "
                f"{self._service.clean(down):.300}. Try again later, or with other words"
            )
        return hits


def _entries(answer: Mapping[str, Any], key: str) -> list[Any]:
    found = answer.get(key)
    return found if isinstance(found, list) else []


def _results(answer: Mapping[str, Any]) -> Iterator[_Fields]:
    for result in _entries(answer, "results"):
        if isinstance(result, dict) and result.get("url"):
            yield result.get("title"), result["url"], result.get("content")


def _answers(answer: Mapping[str, Any]) -> Iterator[_Fields]:
    """Old instances send plain strings. A translation or a forecast has no field `answer`."""
    for entry in _entries(answer, "answers"):
        fields = entry if isinstance(entry, dict) else {"answer": entry}
        text = fields.get("answer") or json.dumps(fields, ensure_ascii=False)
        yield "Answer", fields.get("url"), text


def _infoboxes(answer: Mapping[str, Any]) -> Iterator[_Fields]:
    for box in _entries(answer, "infoboxes"):
        if isinstance(box, dict) and box.get("content"):
            yield box.get("infobox"), box.get("id"), box["content"]


class _Service:
    """A JSON API at an address that the user chose, so it may be private. No redirect is taken."""

    def __init__(
        self, name: str, base_url: str, proxy: str | None, ca_bundle: _Path | None, key: str = ""
    ) -> None:
        try:
            url = parse_url(str(base_url))
        except ToolError as error:
            raise ConfigError(f"{name}'s base_url is {error}") from None
        self._settings = WebSettings().model_copy(
            update={
                "allow_private": (host_of(url),),
                "proxy": proxy,
                "ca_bundle": ca_bundle and os.path.abspath(os.path.expanduser(ca_bundle)),
            }
        )
        check_route(self._settings)
        through = proxy_of(self._settings)
        self._name, self._key = name, key
        self._url = url.copy_with(path=url.path.rstrip("/").removesuffix("/search") + "/search")
        self._secrets = [key, *secrets_in(url), *(secrets_in(through) if through else ())]
        self.shown = str(url.copy_with(userinfo=b"", query=None))

    def clean(self, value: object) -> str:
        return hidden(str(value or ""), self._secrets)

    def ask(
        self, request: Request, query: Mapping[str, str], advice: Mapping[int, str]
    ) -> dict[str, Any]:
        key = {"authorization": f"Bearer {self._key}"} if self._key else {}
        request = replace(request, headers={**request.headers, **key}, is_search=True)
        url = self._url.copy_merge_params(query) if query else self._url
        reply = fetch(
            url, request, self._settings, _REQUEST_TIMEOUT, follow=False, secrets=self._secrets
        )
        answer: Any = None
        with suppress(ValueError, RecursionError):
            answer = json.loads(reply.content)
        answer = answer if isinstance(answer, dict) else {}
        if reply.status == 200 and isinstance(answer.get("results", answer.get("answers")), list):
            return dict(answer)
        said = answer.get("detail") or answer.get("error")
        said = self.clean(said.get("error") if isinstance(said, dict) else said)
        wait = reply.headers.get("retry-after", "")
        usual = {
            **dict.fromkeys((301, 302, 307, 308, 404), "Ask the user to check base_url"),
            200: "That is not a list of results; ask the user to check base_url",
            400: "Send a shorter or simpler query",
            429: f"Too many searches; try again {f'in {wait:.9} s' if wait.isdigit() else 'later'}",
        }
        todo = {**usual, **advice}.get(reply.status, "Try again later, or tell the user")
        detail = f" ({said:.300})" if said else ""
        raise ToolError(
            f"{self._name} answered {reply.status}{detail}. {todo}",
            retryable=reply.status in (502, 503, 504),
        )

    def hits(self, found: Iterable[_Fields], count: int) -> list[SearchHit]:
        return [SearchHit(*map(self.clean, fields)) for fields in islice(found, max(count, 0))]
