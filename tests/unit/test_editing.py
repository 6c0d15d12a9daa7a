import random

import pytest

from queuewatch.errors import UsageError
from queuewatch.letters.editing import apply_edit, charset_of, difference, editable_text


def test_changing_one_word_in_a_text_box_changes_no_other_byte():
    rng = random.Random(8)
    for _ in range(500):
        charset = rng.choice(["utf-8", "latin-1", "utf-16-le"])
        lines = [
            rng.choice(["é", "1.10", "9007199254740993", " "]) + rng.choice(["\n", "\r\n", "\r"]) for _ in range(6)
        ]
        lines.insert(rng.randrange(7), rng.choice(["OLD", "OLD\r\n", "x OLD\n"]))
        body = "".join(lines).encode(charset)

        edited = apply_edit(body, charset, editable_text(body, charset).replace("OLD", "NEWER"))

        assert edited == "".join(lines).replace("OLD", "NEWER").encode(charset)


def test_a_new_line_gets_the_ending_of_its_neighbours():
    assert apply_edit(b"a\r\nb", "utf-8", "a\nnew\nb\n") == b"a\r\nnew\r\nb\r\n"


@pytest.mark.parametrize(
    ("body", "content_type"), [(b"caf\xe9", None), (b"a\0", None), (b"x", "text/x; charset=rot13")]
)
def test_a_body_that_a_text_box_would_damage_is_not_offered(body, content_type):
    assert editable_text(body, charset_of(content_type)) is None


def test_a_character_that_the_charset_lacks_is_named():
    with pytest.raises(UsageError, match="ISO-8859-1, which has no"):
        apply_edit(b"5", charset_of('text/plain; charset="ISO-8859-1"'), "5 €")


def test_the_difference_of_a_one_line_body_shows_the_field_that_changed():
    body = ", ".join(f'"field{number}": {number}' for number in range(20)).encode()

    changes = [line for line in difference(body, body.replace(b": 7,", b": 70,")) if line[0] in "+-"]

    assert changes == ['- "field7": 7,', '+ "field7": 70,']
