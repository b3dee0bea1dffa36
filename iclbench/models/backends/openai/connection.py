"""JSON to and from a server, through the official client, which retries. Failures become messages with no secrets."""

import json
import logging
import os
import re
from base64 import b64encode
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from ....errors import IclError, require
from ...redaction import HIDDEN, hidden_parts, is_web_address, scrub, shown_url
from ...spec import Spec
from .options import OpenAIOptions

DEFAULT_URL = "https://api.openai.com/v1"
BAD_KEY = (401, 403)
NOT_UNDERSTOOD = (400, 404, 405, 422, 501)
LONGEST_QUOTE = 400
CLIENT_LOGS = ("openai", "httpx", "httpx2", "httpcore", "httpcore2")


class ServerError(IclError):
    def __init__(self, message: str, status: int | None = None, said: str = "") -> None:
        super().__init__(message)
        self.status, self.said = status, said

    @property
    def is_refusal(self) -> bool:
        """The server is up and won't take a request of this form, as against an outage, a limit or a bad key."""
        return self.status in NOT_UNDERSTOOD


class Connection:
    def __init__(self, spec: Spec, options: OpenAIOptions) -> None:
        self.spec, self.options = spec, options
        url = options.base_url or os.environ.get("OPENAI_BASE_URL")
        key = os.environ.get(options.api_key_env, "").strip()
        if not key and (not url or "api_key_env" in options.model_fields_set):
            raise IclError(f"{spec} needs a key in ${options.api_key_env}, or the base_url of a server without one.")
        if not (key.isascii() and key.isprintable()):
            raise IclError(f"${options.api_key_env} holds characters that no key has. Set it again.")
        self.url = url or DEFAULT_URL
        if not is_web_address(self.url):
            raise IclError(
                "base_url must start with http:// or https://, such as http://127.0.0.1:8000/v1. "
                "Percent-encode any / ? # or @ in a password or query."
            )
        parts = urlsplit(self.url)
        self.host = parts.netloc.rpartition("@")[2]
        self._base = f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/')}"
        self._secrets = [key, *_secrets_in_url(self.url), *_strings_in(options.extra_body)]
        self._openai = require("openai", "openai")
        if spec.secrets or self.shown_url != self.url:
            # The client logs each request's address, and pytest puts logs into its output and into JUnit files.
            for name in CLIENT_LOGS:
                logging.getLogger(name).setLevel(logging.WARNING)
        self._client = self._openai.OpenAI(
            api_key=key or "none",
            base_url=self._base,
            default_query=dict(parse_qsl(parts.query, keep_blank_values=True)),
            max_retries=options.max_retries,
            timeout=options.timeout,
        )

    @property
    def shown_url(self) -> str:
        return shown_url(self.url)

    def get(self, path: str, at_root: bool = False) -> Any:
        return self._send(path, None, at_root)

    def post(self, path: str, body: dict[str, Any], at_root: bool = False) -> Any:
        """`at_root` is for a server's own endpoints, which lie beside /v1."""
        return self._send(path, {"model": self.spec.name, **body}, at_root)

    def with_extra_body(self, body: dict[str, Any]) -> dict[str, Any]:
        """The body with the spec's fields added and dropped."""
        merged = body | (self.options.extra_body or {})
        return {name: value for name, value in merged.items() if value is not None}

    def without_secrets(self, reply: str, prompt: str) -> str:
        """A gateway may put its complaint, key and all, where the reply belongs."""
        for secret in self._secrets:
            could_be_an_answer = len(secret) < 8 or secret in prompt or secret in _strings_in(self.options.extra_body)
            if not could_be_an_answer:
                reply = reply.replace(secret, HIDDEN)
        return reply

    def unreadable(self, reply: Any) -> ServerError:
        said = self._quote(reply)
        return ServerError(
            f"{self.spec} sent something other than an answer: {said}. Check that base_url is the API's address, "
            "which mostly ends in /v1."
        )

    def _send(self, path: str, body: dict[str, Any] | None, at_root: bool) -> Any:
        url = (self._base.removesuffix("/v1") if at_root else self._base) + path
        try:
            if body is None:
                text = self._client.get(url, cast_to=str)
            else:
                text = self._client.post(url, cast_to=str, body=body)
        except self._openai.APIStatusError as error:
            failure = self._failure(_parsed(error.response.text), error.status_code)
        except self._openai.OpenAIError as error:
            said = self._quote(f"{error} {error.__cause__ or ''}")
            failure = ServerError(f"{self.spec} failed: {said}. Check that {self.shown_url} is up.")
        except ValueError as error:  # the body can't be written as JSON
            failure = ServerError(f"A request to {self.spec} can't be sent: {self._quote(str(error))}. Correct it.")
        else:
            reply = _parsed(text)
            if not (isinstance(reply, dict) and reply.get("error")):
                return reply
            failure = self._failure(reply, None)
        # Outside the handlers, so that the client's exception, which holds the key, isn't chained to ours.
        raise failure

    def _failure(self, reply: Any, status: int | None) -> ServerError:
        said = self._quote(_message_in(reply))
        message = f"{self.spec} failed with HTTP {status}: {said}." if status else f"{self.spec} failed: {said}."
        if status in BAD_KEY:
            message += f" Check the key in ${self.options.api_key_env}."
        elif status == 404:
            message += " Check the model's name, and that base_url is the API's address, which mostly ends in /v1."
        elif status == 429:
            message += " Lower concurrency or raise max_retries in the spec."
        elif status in NOT_UNDERSTOOD:
            message += ' If it objects to a field, drop or set that in the spec, as in extra_body={"temperature":null}.'
        return ServerError(message, status, said)

    def _quote(self, said: Any) -> str:
        """A server's words on one short line, with no secrets, and with control characters spelled out."""
        text = said if isinstance(said, str) else json.dumps(said, ensure_ascii=False)
        text = re.sub(r"(?<=://)\S*@", f"{HIDDEN}@", scrub(text, self._secrets))
        text = " ".join(text.split())[:LONGEST_QUOTE].rstrip(".")
        return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text) or "no message"


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _message_in(reply: Any) -> Any:
    """Servers nest their message in several ways."""
    if isinstance(reply, list) and len(reply) == 1:
        return _message_in(reply[0])
    if isinstance(reply, dict):
        for name in ("message", "error", "detail"):
            if reply.get(name):
                return _message_in(reply[name])
    return reply


def _secrets_in_url(url: str) -> list[str]:
    secrets = hidden_parts(url)
    secrets += [unquote(secret) for secret in secrets]
    parts = urlsplit(url)
    if parts.username or parts.password:
        login = unquote(f"{parts.username or ''}:{parts.password or ''}")
        secrets.append(b64encode(login.encode()).decode().rstrip("="))  # as Basic authentication sends it
    return secrets


def _strings_in(value: Any) -> list[str]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [string for item in value for string in _strings_in(item)]
    return [value] if isinstance(value, str) else []
