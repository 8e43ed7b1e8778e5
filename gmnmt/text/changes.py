"""Where two versions of a text differ, in whole words."""

from difflib import SequenceMatcher

from gmnmt.text.words import Span, Word, words_of


def _span(words: list[Word]) -> Span:
    return (words[0].start, words[-1].stop) if words else (0, 0)


def changed_spans(before: str, after: str) -> list[tuple[Span, Span]]:
    """The characters of each run of words that differs, in both; 0:0 in the one that lacks it."""
    old, new = words_of(before), words_of(after)
    matcher = SequenceMatcher(
        a=[before[word.start : word.stop] for word in old],
        b=[after[word.start : word.stop] for word in new],
        autojunk=False,
    )
    return [
        (_span(old[old_first:old_last]), _span(new[new_first:new_last]))
        for kind, old_first, old_last, new_first, new_last in matcher.get_opcodes()
        if kind != "equal"
    ]


def word_changes(before: str, after: str) -> list[tuple[str, str]]:
    """Each run of words that differs, as it was and as it is; blank in the one that lacks it."""
    return [(before[slice(*old)], after[slice(*new)]) for old, new in changed_spans(before, after)]
