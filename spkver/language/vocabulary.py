"""Grammars by name, and the words that could be mistaken for a prompt's."""

from spkver.errors import InputError
from spkver.language.grammars import Grammar, loop, one_of, sequence
from spkver.language.lexicon import Lexicon, Prompt

GRAMMARS = "digits, digits:N, pairs, words:A,B,... or phones"
_FEW = 12  # a lexicon this small is taken for the digits of a language whose numerals we lack


def digits(lexicon: Lexicon) -> list[str]:
    known = [word for word in (*lexicon.digits, "oh") if word in lexicon.entries]
    return known or (list(lexicon.entries) if len(lexicon.entries) <= _FEW else [])


def rivals(lexicon: Lexicon, prompt: Prompt) -> tuple[str, ...]:
    """The narrowest of these that holds the prompt: digits, number words, the lexicon."""
    single = digits(lexicon)
    if set(prompt) <= set(single):
        return tuple(single)
    numbers = list(
        dict.fromkeys([*single, *(word for reading in lexicon.numbers for word in reading)])
    )
    if set(prompt) <= set(numbers):
        return tuple(numbers)
    return tuple(dict.fromkeys([*lexicon.entries, *prompt]))


def named_grammar(name: str, lexicon: Lexicon) -> Grammar:
    """Any of `GRAMMARS` but the last, which is not made of words."""
    kind, _, detail = name.partition(":")
    if kind == "words" and detail:
        texts = (("the grammar", text) for text in detail.split(","))
        return one_of(list(dict.fromkeys(lexicon.prompts(texts).values())))
    if name == "pairs" and (numbers := lexicon.numbers):
        return one_of(numbers, 3)
    if kind == "digits" and (name == kind or detail.isdecimal()) and digits(lexicon):
        return sequence(digits(lexicon), int(detail)) if detail else loop(digits(lexicon))
    raise InputError(f"no grammar '{name}' in this model's words; choose from {GRAMMARS}")
