"""What may be shown of a spec. Only values of a listed form are shown, so a new kind of secret is hidden too."""

import hashlib
import os
import re
from urllib.parse import parse_qsl, quote, urlsplit

HIDDEN = "…"

_ALREADY_HIDDEN = HIDDEN + r"([0-9a-f]{4})?"
_MODEL_NAME = r"@?[\w ./\\:~+()-]+|[\w./-]+@(main|latest|default|\d+)"
_FOLDER = r"[\w ./\\~+()-]+|[A-Za-z]:[\\/][\w ./\\~+()-]+"
_WORD = r"[a-z][a-z0-9_-]{0,23}"
_SMALL_NUMBER = r"\d{1,3}(\.\d+)?"
_FORM_BY_KEY = {
    "adapter": _FOLDER,
    "gains": _FOLDER,
    "revision": r"[\w./+-]+",
    "dtype": _WORD,
    "device_map": rf"{_WORD}(:\d+)?",
    "api_key_env": r"([A-Z][A-Z0-9]{0,11}_)*(API)?(KEY|TOKEN)(_[A-Z0-9]{1,11})*",
}
# These values reach libraries that quote them in errors, so one that can't be shown is refused.
MUST_BE_SHOWN = tuple(_FORM_BY_KEY)
_FORM_BY_KEY |= dict.fromkeys(["quantization", "kv_cache_dtype", "tokenizer_mode", "load_format"], _WORD)
_FORM_BY_KEY |= dict.fromkeys(
    ["memory_mb", "timeout", "concurrency", "seed", "max_model_len", "max_num_seqs", "max_num_batched_tokens"],
    r"-?\d+(\.\d+)?",
)
_PATH_SEGMENT = r"|v\d{1,2}((alpha|beta)\d?)?|api|openai|deployments|inference|engines|compat|chat|completions|models"
_API_VERSION = r"\d{4}-\d\d-\d\d(-preview)?|preview|v\d"
# These would pass for a model's name.
_KNOWN_KEY = re.compile(r"\b(hf_[A-Za-z0-9]{16,}|sk-[\w-]{16,})")
_CREDENTIAL_NAME = re.compile(r"key|token(?!izer)|secret|pass|pw|auth|sig|code|credential", re.IGNORECASE)


def shown_name(name: str) -> str:
    is_plain = re.fullmatch(_MODEL_NAME, name) and "://" not in name and not _KNOWN_KEY.search(name)
    return name if is_plain or _is_path(name) else HIDDEN


def shown_key(key: str) -> str:
    """A key pasted by itself, with `=` as its padding, reads as the name of an option."""
    return key if re.fullmatch(r"[a-z]{1,16}([_-][a-z]{1,16}\d{0,2})*", key) and not _KNOWN_KEY.search(key) else HIDDEN


def shown_value(key: str, value: str) -> str:
    if key == "base_url":
        return shown_url(value)
    if value.lower() in ("", "true", "false") or re.fullmatch(_ALREADY_HIDDEN, value):
        return value
    if key == "api_key_env" and value in os.environ:
        return value
    if key in ("adapter", "gains") and _is_path(value):
        return value
    if key in _FORM_BY_KEY and re.fullmatch(_FORM_BY_KEY[key], value) and not _KNOWN_KEY.search(value):
        return value
    if _CREDENTIAL_NAME.search(key) or key in MUST_BE_SHOWN:
        return HIDDEN
    return value if re.fullmatch(_SMALL_NUMBER, value) else _tag(value)


def shown_url(url: str) -> str:
    if not is_web_address(url):
        return HIDDEN
    parts = urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    segments = []
    for segment in parts.path.split("/"):
        segments.append(segment if re.fullmatch(_PATH_SEGMENT, segment) else _tag(segment))
    parameters = []
    for name, value in parse_qsl(parts.query, keep_blank_values=True):
        if name == "api-version" and re.fullmatch(_API_VERSION, value):
            parameters.append(f"{name}={value}")
        else:
            parameters.append(HIDDEN if _CREDENTIAL_NAME.search(name) else _tag(f"{name}={value}"))
    shown = f"{parts.scheme}://{HIDDEN}@{host}" if login else f"{parts.scheme}://{host}"
    shown += "/".join(segments)
    if parameters:
        shown += "?" + "&".join(parameters)
    return f"{shown}#{HIDDEN}" if parts.fragment else shown


def is_web_address(url: str) -> bool:
    """False also where a password holds `/`, `?` or `#`, which would make its first part read as the host."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    host = parts.netloc.rpartition("@")[2]
    has_host = re.fullmatch(r"([\w.-]+|\[[0-9a-fA-F:.]+\])(:\d{1,5})?", host)
    stray_at_sign = "@" in parts.path + parts.query + parts.fragment
    return parts.scheme in ("http", "https") and bool(has_host) and not stray_at_sign and url.isprintable()


def hidden_parts(url: str) -> list[str]:
    """The parts of a web address that `shown_url` leaves out."""
    parts = urlsplit(url)
    hidden = [parts.username or "", parts.password or ""]
    hidden += [segment for segment in parts.path.split("/") if not re.fullmatch(_PATH_SEGMENT, segment)]
    for name, value in parse_qsl(parts.query, keep_blank_values=True):
        if name != "api-version" or not re.fullmatch(_API_VERSION, value):
            hidden.append(value or name)
    return [part for part in hidden if part]


def scrub(text: str, secrets: list[str]) -> str:
    """Another program's message, less the secrets that it quotes: whole, escaped, or in part."""
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        for spelling in (secret, quote(secret, safe=""), repr(secret)[1:-1]):
            if len(secret) < 6:  # it may be part of an ordinary word
                text = re.sub(rf"(?<!\w){re.escape(spelling)}(?!\w)", HIDDEN, text)
            else:
                text = text.replace(spelling, HIDDEN)

    def unless_part_of_a_secret(match: re.Match[str]) -> str:
        word = match[0]
        is_masked_key = "***" in word
        return HIDDEN if is_masked_key or (len(word) >= 8 and any(word in secret for secret in secrets)) else word

    return re.sub(r"[\w*-]+", unless_part_of_a_secret, text)


def _tag(value: str) -> str:
    """Stands for a hidden value. Sixteen bits of its hash tell two servers apart, and are too few to identify it."""
    if re.fullmatch(_ALREADY_HIDDEN, value):
        return value
    return HIDDEN + hashlib.sha256(value.encode(errors="replace")).hexdigest()[:4]


def _is_path(text: str) -> bool:
    return os.path.exists(os.path.expanduser(text))
