"""Benchmarks whose own JSON files don't have one record for each question."""

from collections.abc import Iterator
from typing import Any


def plain_records(records: list[Any]) -> Iterator[Any]:
    for record in records:
        if _is_squad_article(record):
            yield from _squad_questions(record)
        elif isinstance(record, dict) and isinstance(record.get("target_scores"), dict):
            yield _big_bench_question(record)
        else:
            yield record


def _is_squad_article(record: Any) -> bool:
    if not isinstance(record, dict) or not _are_objects(record.get("paragraphs")):
        return False
    return all(_are_objects(paragraph.get("qas")) for paragraph in record["paragraphs"])


def _are_objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _squad_questions(article: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for paragraph in article["paragraphs"]:
        for question in paragraph["qas"]:
            yield _without(article, "paragraphs") | _without(paragraph, "qas") | question


def _big_bench_question(record: dict[str, Any]) -> dict[str, Any]:
    """Its options are the keys of `target_scores`. With no single right one, it has no answer and is set aside."""
    scores = record["target_scores"]
    right = [option for option, score in scores.items() if score in (1, "1")]
    return _without(record, "target_scores") | {"choices": list(scores), "answer": right[0] if len(right) == 1 else ""}


def _without(record: dict[str, Any], key: str) -> dict[str, Any]:
    return {name: value for name, value in record.items() if name != key}
