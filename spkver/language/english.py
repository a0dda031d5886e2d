"""English numbers, and how they are pronounced."""

_SMALL = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"),
    *("eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen"),
    "nineteen",
)
TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
DIGITS = _SMALL[:10]

PRONUNCIATIONS = {
    "zero": ["Z IH R OW", "Z IY R OW", "OW"],
    "one": ["W AH N"],
    "two": ["T UW"],
    "three": ["TH R IY"],
    "four": ["F AO R"],
    "five": ["F AY V"],
    "six": ["S IH K S"],
    "seven": ["S EH V AH N"],
    "eight": ["EY T"],
    "nine": ["N AY N"],
    "ten": ["T EH N"],
    "eleven": ["IH L EH V AH N"],
    "twelve": ["T W EH L V"],
    "thirteen": ["TH ER T IY N"],
    "fourteen": ["F AO R T IY N"],
    "fifteen": ["F IH F T IY N"],
    "sixteen": ["S IH K S T IY N"],
    "seventeen": ["S EH V AH N T IY N"],
    "eighteen": ["EY T IY N"],
    "nineteen": ["N AY N T IY N"],
    "twenty": ["T W EH N T IY", "T W EH N IY"],
    "thirty": ["TH ER T IY", "TH ER D IY"],
    "forty": ["F AO R T IY"],
    "fifty": ["F IH F T IY"],
    "sixty": ["S IH K S T IY"],
    "seventy": ["S EH V AH N T IY", "S EH V AH N IY"],
    "eighty": ["EY T IY"],
    "ninety": ["N AY N T IY"],
}
"""In ARPAbet, the usual pronunciation first."""


def number_words(number: int) -> list[str]:
    """From 0 to 99."""
    tens, units = divmod(number, 10)
    return [_SMALL[number]] if tens < 2 else [TENS[tens - 2], *([DIGITS[units]] if units else [])]
