"""Makes a `Result` of what a host says."""

from base64 import b64decode
from collections.abc import Mapping
from typing import Any

from wloadctl.agents.interface import Ending, Result


def result_of(ending: str, exit_code: int | None, age: float, report: Mapping[str, Any]) -> Result:
    message = report.get("message")
    return Result(
        Ending(ending),
        exit_code,
        age,
        detail=_storable(report.get("detail", "")),
        printed=frozenset(text for text, was_printed in report.get("texts", {}).items() if was_printed),
        message=None if message is None else b64decode(message),
        message_too_large=report.get("message_too_large", False),
        outputs=b64decode(report.get("outputs") or ""),
        outputs_too_large=report.get("outputs_too_large", False),
        message_has_secret=report.get("message_has_secret", False),
        outputs_has_secret=report.get("outputs_has_secret", False),
        cpu_seconds=report.get("cpu_seconds"),
        peak_memory=report.get("peak_memory"),
        folder=_storable(report.get("folder", "")) or None,
        image_digest=_storable(report.get("image_digest", "")) or None,
        code_damage=_storable(report.get("code_damage", "")),
    )


def _storable(text: str) -> str:
    return text.encode(errors="replace").decode().replace("\0", "?")
