"""Headers that a consumer adds when it parks a message itself. They differ at each failure, so they are not content."""

import re
from functools import lru_cache

_FAILURE_WORDS = re.compile(
    r"death|exception|error|fault|fail|retr(y|ies)|attempt|reason|stack|poison|redeliver|(delivery|acquired).?count"
    r"|^x-original-|^MT-Host-",
    re.IGNORECASE,
)


@lru_cache(maxsize=1024)
def describes_a_failure(name: str | bytes) -> bool:
    return _FAILURE_WORDS.search(name if isinstance(name, str) else name.decode("latin-1")) is not None
