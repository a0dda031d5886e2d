"""Spanish numbers, and letter-to-sound rules for central Castilian."""

import re
import unicodedata

_SMALL = (
    *("cero", "uno", "dos", "tres", "cuatro", "cinco", "seis", "siete", "ocho", "nueve", "diez"),
    *("once", "doce", "trece", "catorce", "quince", "dieciséis", "diecisiete", "dieciocho"),
    *("diecinueve", "veinte", "veintiuno", "veintidós", "veintitrés", "veinticuatro"),
    *("veinticinco", "veintiséis", "veintisiete", "veintiocho", "veintinueve"),
)
TENS = ("treinta", "cuarenta", "cincuenta", "sesenta", "setenta", "ochenta", "noventa")
DIGITS = _SMALL[:10]

# At each place in a word, the first pattern that matches gives the phones, in SAMPA.
_RULES = (
    ("ch", "tS"),
    ("ll", "L"),
    ("rr|^r|(?<=[lns])r", "rr"),
    ("qu(?=[eiéí])", "k"),
    ("gu(?=[eiéí])", "g"),
    ("g(?=[eiéí])|j|(?<=^m[eé])x(?=ic)", "x"),
    ("c(?=[eiéí])|z", "T"),
    ("[cq]", "k"),
    ("^hi(?=[aeoáéó])|y(?=[aeiouáéíóú])", "jj"),
    ("h|'|^p(?=s)", ""),
    ("^x", "s"),
    ("x", "k s"),
    ("ñ", "J"),
    ("v", "b"),
    ("n(?=[bvp])", "m"),
    ("i(?=[aeouáéóú])|(?<=[aeoáéó])[iy]|(?<=u)y", "j"),
    ("[uü](?=[aeioáéíó])|(?<=[aeoáéó])u|w", "w"),
    ("y", "i"),
)
_PLAIN = "abdefgiklmnoprstu"  # letters that are their own phones
_PATTERN = re.compile("|".join(f"({pattern})" for pattern, _ in _RULES) + "|(.)")

PHONES = tuple(sorted({*_PLAIN, *" ".join(phones for _, phones in _RULES).split()}))


def pronounce(word: str) -> list[str]:
    """The phones of a word in lower case; none if it holds anything but Spanish letters."""
    phones: list[str] = []
    for match in _PATTERN.finditer(word):
        rule = (match.lastindex or 0) - 1
        if rule < len(_RULES):
            phones += _RULES[rule][1].split()
        elif (letter := without_accents(match[0])) in _PLAIN:
            phones.append(letter)
        else:
            return []
    return phones


def without_accents(word: str) -> str:
    return re.sub("[\u0300\u0301\u0308]", "", unicodedata.normalize("NFD", word))


def number_words(number: int) -> list[str]:
    """From 0 to 99."""
    tens, units = divmod(number, 10)
    if tens < 3:
        return [_SMALL[number]]
    return [TENS[tens - 3], *(["y", DIGITS[units]] if units else [])]


PRONUNCIATIONS = {word: [" ".join(pronounce(word))] for word in (*_SMALL, *TENS, "y")}
