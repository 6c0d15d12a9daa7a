"""Edits a body as text, such that the bytes that were not edited stay as they are. Nothing is parsed or reformatted."""

import difflib
import re

from queuewatch.errors import UsageError

MAX_EDITABLE = 64_000
MAX_DIFF_LINES = 2000
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


def charset_of(content_type: str | None) -> str:
    declared = re.search(r"charset=\"?([\w-]+)", content_type or "", re.IGNORECASE)
    return declared[1] if declared else "utf-8"


def editable_text(body: bytes, charset: str) -> str | None:
    """As a browser's text box holds it, or None for a body that would not come back from one unchanged."""
    try:
        text = body.decode(charset)
        faithful = text.encode(charset) == body
    except (UnicodeError, LookupError):
        return None
    return _with_plain_endings(text) if faithful and "\0" not in text and len(text) <= MAX_EDITABLE else None


def apply_edit(body: bytes, charset: str, edited: str) -> bytes:
    """A text box turns every line ending into \\n, so each is given back the ending that it had."""
    old, new = _LINE.findall(body.decode(charset)), _LINE.findall(_with_plain_endings(edited))
    matcher = difflib.SequenceMatcher(None, [_with_plain_endings(line) for line in old], new)
    lines = []
    for _, old_from, old_to, new_from, new_to in matcher.get_opcodes():
        for offset, line in enumerate(new[new_from:new_to]):
            counterpart = min(old_from + offset, max(old_from, old_to - 1))
            endings = (_ending(model) for model in (*old[counterpart : counterpart + 1], *old[:1]))
            lines.append(line.replace("\n", next(filter(None, endings), "\n")))
    try:
        return "".join(lines).encode(charset)
    except UnicodeEncodeError as error:
        raise UsageError(f"the body is in {charset}, which has no {error.object[error.start]!a}") from None


def difference(before: bytes, after: bytes, charset: str = "utf-8") -> list[str]:
    """A unified diff for reading. Long lines are broken after commas, or a one-line body would show as all changed."""

    def pieces(body: bytes) -> list[str]:
        lines = _LINE.findall(body.decode(charset, errors="backslashreplace"))
        return [piece for line in lines for piece in (re.split(r"(?<=[,>])", line) if len(line) > 80 else [line])]

    old, new = pieces(before), pieces(after)
    if max(len(old), len(new)) > MAX_DIFF_LINES:
        return [f"Too long to compare: {len(before):,} bytes become {len(after):,}."]
    changes = list(difflib.unified_diff(old, new, n=2))[2:]
    return ["…" if line.startswith("@@") else line.removesuffix("\n") for line in changes[1:]]


def _with_plain_endings(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _ending(line: str) -> str:
    return line[len(line.rstrip("\r\n")) :]
