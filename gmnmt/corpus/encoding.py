"""Examples become the rows of prepared data."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from gmnmt.config import Config
from gmnmt.constants import MAX_POSITIONS
from gmnmt.corpus.prepared import Row
from gmnmt.corpus.splits import Split
from gmnmt.errors import InputError
from gmnmt.files import digest
from gmnmt.graph import Example, Graph, graph_of
from gmnmt.hints import unmarked, with_hints
from gmnmt.text.kinds import tokenizer_class
from gmnmt.text.moses import tokenize
from gmnmt.text.moses_bpe import MosesBPE
from gmnmt.text.pretrained import beside, into
from gmnmt.text.sentences import join_sentences, sentence_cuts, split_sentences
from gmnmt.text.tokenized import for_text
from gmnmt.text.tokenizer import Languages, Tokenizer

# With fewer of its pairs than this, a model does not learn to keep every sentence of a line.
_COMMON = 0.02


def _aligned(sentences: int, target: str, language: str) -> list[str] | None:
    """The target's sentences, if there are that many and they join to give it back."""
    parts = split_sentences(target, language)
    return parts if len(parts) == sentences and join_sentences(parts) == target else None


def _sentences_together(split: Split, languages: Languages) -> int:
    """Pairs that cannot be cut alike are learnt whole, so such lines must be translated whole."""
    counts = sorted(
        count
        for source, (target, *_), *_ in split.examples
        if (count := len(sentence_cuts(source, languages[0])) + 1) > 1
        and not _aligned(count, target, languages[1])
    )
    enough = math.ceil(_COMMON * len(split.examples))
    return counts[-enough] if len(counts) >= enough else 1


def learn_tokenizer(split: Split, config: Config) -> Tokenizer:
    languages = config.data.source, config.data.target
    lines = languages, split.sources, split.targets
    tokenizer: Tokenizer
    if split.tokenized:
        tokenizer = MosesBPE.learn(*lines, config.text, cased=split.cased or split.targets)
    else:
        tokenizer = tokenizer_class(config.tokenizer).learn(*lines, config.text)
    together = _sentences_together(split, languages)
    return tokenizer if together == 1 else replace(tokenizer, sentences_together=together)


def scores_tokenized(split: Split, tokenizer: Tokenizer) -> bool:
    """Moses' lowercase words cannot be scored as ordinary text."""
    return bool(split.references) or isinstance(tokenizer, MosesBPE)


def _row(graph: Graph, target: Sequence[int], photo: str, photo_ids: Mapping[str, str]) -> Row:
    boxes_id = digest(graph.boxes) if graph.boxes else ""
    return Row(graph, np.array(target, np.int64), (), photo, photo_ids.get(photo, ""), boxes_id)


def _sentence_pairs(graph: Graph, target: str, language: str) -> Iterable[tuple[Graph, str]]:
    """Translating goes a sentence at a time, so training does too, if the two sides agree."""
    if graph.cuts and (sentences := _aligned(len(graph.cuts) + 1, target, language)):
        return zip(graph.sentences(), sentences, strict=True)
    return [(graph, target)]


def training_rows(
    split: Split, tokenizer: Tokenizer, photo_ids: Mapping[str, str], has_hints: bool
) -> Iterator[Row]:
    """One for each target of each sentence. A source with hints is read without its photo."""
    start, plain = tokenizer.specials.start, into(tokenizer, split.language)
    if plain.specials.start != start:  # Rows hold what is around a source, but no start token.
        raise InputError("mBART, M2M100 and NLLB learn to write one language in a run")
    tokenizer = for_text(plain, split.tokenized)
    for given in split.examples:
        source, hints = unmarked(given.source) if has_hints else (given.source, [])
        example = Example(source, given.targets) if hints else given
        graph = with_hints(graph_of(example, tokenizer), hints, plain)
        for target in example.targets:
            for sentence, text in _sentence_pairs(graph, target, tokenizer.languages[1]):
                ids = beside(tokenizer, sentence.text).encode_target(text)
                yield _row(sentence, ids, example.photo, photo_ids)


def held_out_rows(
    split: Split, tokenizer: Tokenizer, photo_ids: Mapping[str, str]
) -> Iterator[Row]:
    """One for each line, with all its references."""
    tokenized, language = scores_tokenized(split, tokenizer), tokenizer.languages[1]
    tokenizer = for_text(tokenizer, split.tokenized)
    for number, example in enumerate(split.examples):
        references = example.targets
        if split.references:
            references = [" ".join(split.references[number].split())]
        elif tokenized:
            references = [" ".join(tokenize(t, language, split.tokenized)) for t in references]
        graph = graph_of(example, tokenizer)
        target = beside(tokenizer, graph.text).encode_target(example.targets[0])
        yield _row(graph, target, example.photo, photo_ids)._replace(references=references)


def fit_for_training(
    rows: Iterable[Row], unknown: int, config: Config, left_out: Counter[str]
) -> Iterator[Row]:
    """Long captions are cut. Pairs that cannot be used are counted, by cause, in `left_out`."""
    limit, captioning, kept = config.text.max_length, config.model.task == "captioning", 0
    for row in rows:
        row = row._replace(target=row.target[:limit]) if captioning else row
        lengths = [len(row.target)] if captioning else [len(row.target), row.graph.subwords]
        if not min(lengths):
            left_out["blank"] += 1
        elif max(lengths) > limit or row.graph.over_limit():
            left_out["too long"] += 1
        # With a higher count, rare tokens are meant to be unknown.
        elif config.text.min_count == 1 and (unknown in row.target or unknown in row.graph.tokens):
            left_out["with unknown characters"] += 1
        else:
            kept += 1
            yield row
    if not kept:
        raise InputError(f"no training pair has from 1 to {limit} known subwords on both sides")


def fit_for_scoring(rows: Iterable[Row], origin: object) -> Iterator[Row]:
    for number, row in enumerate(rows, 1):
        if fault := row.graph.over_limit():
            raise InputError(f"{origin}, line {number}, {fault}")
        if max(len(row.graph.tokens), len(row.target)) >= MAX_POSITIONS:
            raise InputError(
                f"{origin}, line {number}, or its translation, is over the limit of "
                f"{MAX_POSITIONS:,} subwords"
            )
        yield row
