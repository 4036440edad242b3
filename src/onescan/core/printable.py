"""Users' text made safe for a terminal."""


def printable(text: str) -> str:
    """The text with its control codes spelt out, so that a terminal shows and never obeys them."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))
