"""Lines of text become examples: tokenised, segmented, and joined to their boxes."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from gmnmt.config import Config
from gmnmt.constants import MAX_SENTENCE_SUBWORDS
from gmnmt.corpus.prepared import Example
from gmnmt.corpus.splits import Split
from gmnmt.errors import InputError
from gmnmt.files import digest
from gmnmt.text.casing import Casing
from gmnmt.text.codec import TextCodec
from gmnmt.text.subwords import word_of_each
from gmnmt.text.tokenizer import tokenize, without_punctuation
from gmnmt.vision.phrases import Phrase, all_boxes, edges_of

log = logging.getLogger(__name__)


@dataclass
class Sentence:
    source: list[str]
    targets: list[list[str]]
    photo: str
    photo_id: str
    phrases: Sequence[Phrase] = ()


def tokenize_split(split: Split, photo_ids: dict[str, str], config: Config) -> list[Sentence]:
    def target_words(line: str) -> list[str]:
        words = tokenize(line, config.data.target, split.tokenized)
        return without_punctuation(words) if config.model.task == "captioning" else words

    return [
        Sentence(
            tokenize(source, config.data.source, split.tokenized) if source else [],
            [target_words(target) for target in targets],
            photo if photo in photo_ids else "",
            photo_ids.get(photo, ""),
        )
        for source, targets, photo in zip(split.sources, split.targets, split.photos, strict=True)
    ]


def learn_codec(sentences: list[Sentence], split: Split, config: Config) -> TextCodec:
    words = (
        Counter(word for sentence in sentences for word in sentence.source),
        Counter(word for sentence in sentences for target in sentence.targets for word in target),
    )
    languages = (config.data.source, config.data.target)
    return TextCodec.learn(languages, words, Casing.learn(split.cased), config.text)


def _example(sentence: Sentence, target: list[str], codec: TextCodec) -> Example:
    subwords = codec.source.subwords(sentence.source)
    boxes = all_boxes(sentence.phrases)
    return Example(
        source=codec.source.vocabulary.encode(subwords),
        target=codec.target.encode(target),
        photo=sentence.photo,
        photo_id=sentence.photo_id,
        boxes_id=digest(boxes) if boxes else "",
        edges=edges_of(sentence.phrases, word_of_each(subwords)) if boxes else (),
        phrases=sentence.phrases,
    )


def fit_for_training(examples: list[Example], config: Config) -> list[Example]:
    """Long captions are cut. A pair is left out if a side is blank or too long."""
    limit = config.text.max_length
    if config.model.task == "captioning":
        kept = [e._replace(target=e.target[:limit]) for e in examples if e.target]
    else:
        kept = [e for e in examples if 0 < len(e.source) <= limit and 0 < len(e.target) <= limit]
    if not kept:
        raise InputError(f"no training pair has from 1 to {limit} subwords on both sides")
    if left_out := len(examples) - len(kept):
        log.info(
            "Leaving out %d training pair(s) that are blank or over %d subwords", left_out, limit
        )
    return kept


def fit_for_scoring(examples: list[Example], origin: object) -> list[Example]:
    for number, example in enumerate(examples, 1):
        if max(len(example.source), len(example.target)) > MAX_SENTENCE_SUBWORDS:
            raise InputError(
                f"{origin}, line {number}, or its translation, is over the limit of "
                f"{MAX_SENTENCE_SUBWORDS} subwords"
            )
    return examples


def training_examples(sentences: list[Sentence], codec: TextCodec, config: Config) -> list[Example]:
    """One for each target of each sentence."""
    made = [_example(s, target, codec) for s in sentences for target in s.targets]
    return fit_for_training(made, config)


def scoring_examples(sentences: list[Sentence], codec: TextCodec, origin: str) -> list[Example]:
    """One for each sentence, with all its references."""
    made = [
        _example(s, s.targets[0], codec)._replace(references=[" ".join(t) for t in s.targets])
        for s in sentences
    ]
    return fit_for_scoring(made, origin)
