import gzip
import random
import unicodedata
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import sacremoses

from gmnmt.config import TextConfig
from gmnmt.constants import END, PAD, SPECIALS, START, UNK
from gmnmt.errors import InputError
from gmnmt.files import read_aligned, read_lines
from gmnmt.graph import Example, Phrase, graph_of
from gmnmt.text.casing import Casing
from gmnmt.text.cleaning import straighten, tidy
from gmnmt.text.kinds import load_tokenizer, save_tokenizer
from gmnmt.text.lossless import Lossless
from gmnmt.text.moses import detokenize, tokenize
from gmnmt.text.moses_bpe import MosesBPE
from gmnmt.text.sentences import join_sentences, split_sentences
from gmnmt.text.subwords import Segmenter, join_subwords, learn_codes, subword_spans
from gmnmt.text.tokenized import for_text
from gmnmt.text.vocabulary import by_frequency
from gmnmt.text.words import find_phrase, skeleton

PIECES = [
    *[
        "A",
        "dog",
        "Man's",
        "İstanbul'da",
        "ผู้ชายอ่าน",
        "می\u200cخواهم",
        "犬が走る。",
        "\u3000",
        "«",
        "et/ou",
        "»",
        "4,99",
        "€",
        "10:30",
    ],
    *[
        "„ja“",
        "…",
        "😀",
        "▁",
        "<unk>",
        "</s>",
        "<0x41>",
        "@@",
        "&apos;",
        "किताब",
        "ß",
        "(",
        ")",
        ".",
        "!",
        "-",
    ],
]


def random_lines(rng, count, pieces=PIECES):
    parts = (
        [rng.choice(pieces) + rng.choice(["", " ", " "]) for _ in range(8)] for _ in range(count)
    )
    return [tidy("".join(own)) for own in parts]


@pytest.mark.parametrize("vocabulary", ["shared", "nested", "separate"])
@pytest.mark.parametrize("seed", range(3))
def test_lossless_subwords_give_back_any_text_seen_or_not(vocabulary, seed, tmp_path):
    rng = random.Random(seed)
    seen = [random_lines(rng, 50, rng.sample(PIECES, 12)) for _ in range(2)]
    config = TextConfig(merges=40, vocabulary=vocabulary, min_count=1 + 20 * (seed == 2))
    save_tokenizer(learnt := Lossless.learn(("tr", "ja"), *seen, config), tmp_path)
    tokenizer = load_tokenizer(tmp_path)
    assert tokenizer == learnt
    for line in random_lines(rng, 100):
        ids, tokens = tokenizer.encode_target(line), tokenizer.encode(line)
        assert tokenizer.decode(ids) == line
        assert min(ids + [token.id for token in tokens]) > END
        covered = {place for _, start, stop in tokens for place in range(start, stop)}
        assert {place for place, c in enumerate(straighten(line)) if c != " "} <= covered
        assert max(covered) < len(line)
        for token, start, stop in tokens:
            piece = tokenizer.source_tokens[token].strip()
            assert piece in ("", straighten(line)[start:stop]) or piece.startswith("<0x")
    assert sum(map(len, map(tokenizer.encode_target, seen[1]))) < sum(
        len(s.encode()) for s in seen[1]
    )


def test_bytes_cannot_spell_a_line_break():
    tokenizer = Lossless.learn(("en", "de"), ["a"], ["a"], TextConfig())
    ids = [
        tokenizer.target_tokens.index(token) for token in ("a", "<0x0A>", "<0x0D>", "<0xE4>", "a")
    ]
    assert tokenizer.decode(ids) == "a a"


@pytest.mark.parametrize("kind", [MosesBPE, Lossless])
@pytest.mark.parametrize("tokenized", [False, True])
def test_offsets_of_any_tokenizer_join_a_phrase_to_its_own_letters(kind, tokenized):
    rng, pool = random.Random(1), ["İzmir", "Man's", "T-shirt", "café", "7", '"big",', "R&B", "Hi."]
    lines = [" ".join(rng.choices(pool, k=6)) for _ in range(40)]
    tokenizer = for_text(kind.learn(("en", "de"), lines, lines, TextConfig(merges=12)), tokenized)
    for line in lines:
        words = line.split()
        typed = " ".join([*words[:3], "\u200b  cafe\u0301 shirt", *words[3:]])
        if tokenized:
            typed = " ".join(tokenize(typed, "en"))
        start = typed.index(" shirt") - len("café" if tokenized else "cafe\u0301")
        phrase = Phrase(start, typed.index(" shirt") + 6, [(0, 0, 1, 1)])
        graph = graph_of(Example(typed, phrases=[phrase]), tokenizer)
        joined = [tokenizer.source_tokens[token] for token in graph.tokens[graph.edges[:, 0]]]
        assert skeleton("".join(joined)) == "caféshirt"


def test_a_lines_sentences_are_those_that_it_would_have_alone():
    sentences, box = ["A man reads a book...", "A dog sleeps.", "Nice."], [(0, 0, 1, 1)]
    tokenizer = MosesBPE.learn(("en", "de"), sentences, sentences, TextConfig(merges=5))
    line = " ".join(sentences)
    phrases = [Phrase(0, 5, box * 2), Phrase(22, 27, box), Phrase(0, len(line), box)]
    whole = graph_of(Example(line, phrases=phrases), tokenizer)
    parts = replace(whole, nodes=np.arange(4)[:, None]).sentences()
    assert [part.nodes.ravel().tolist() for part in parts] == [[0, 1, 3], [2, 3], [3]]
    for text, part in zip(sentences, parts, strict=True):
        alone = graph_of(Example(text, phrases=part.phrases), tokenizer)
        assert part.text == text
        for name in ("tokens", "spans", "edges"):
            assert getattr(part, name).tolist() == getattr(alone, name).tolist()


@pytest.mark.parametrize(
    ("text", "phrase", "spans"),
    [
        ("A cat concatenates a CAT.", "cat", [(2, 5), (21, 24)]),
        ("Concatenate.", "cat", []),
        ("a man &apos;s dog", "Man's dog", [(2, 17)]),
        ("L'homme et l'enfant", "homme", [(2, 7)]),
        ("男がTシャツを着る", "Tシャツ", [(2, 6)]),
        ("白い犬が走る。", "白い犬", [(0, 3)]),
        ("सरकार की कार", "कार", [(9, 12)]),
    ],
)
def test_phrases_are_found_as_whole_words_where_the_script_has_them(text, phrase, spans):
    assert find_phrase(text, phrase) == spans


@pytest.mark.parametrize("split", ["val", "test_2016_flickr", "test_2017_flickr"])
def test_no_held_out_line_of_multi30k_is_cut(shared, split):
    lines = read_lines(shared / f"multi30k/data/task1/tok/{split}.lc.norm.tok.en")
    assert [line for line in lines if len(split_sentences(line, "en")) > 1] == []


def test_a_czech_number_keeps_its_space():
    assert detokenize(tokenize("Běžec s číslem 23.", "cs"), "cs") == "běžec s číslem 23."


def random_words(rng, count, alphabet="abcdeä@<>/s&;"):
    words = ("".join(rng.choices(alphabet, k=rng.randint(1, 8))) for _ in range(count))
    return tokenize(" ".join(words), "en", tokenized=True)


@pytest.mark.parametrize("seed", range(5))
def test_subwords_join_back_into_their_words(seed):
    rng = random.Random(seed)
    segmenter = Segmenter(learn_codes(Counter(random_words(rng, 500)), 100))
    words = random_words(rng, 300)
    subwords = [part for word in words for part in segmenter.split(word)]
    assert len(subwords) > len(words)
    assert join_subwords(subwords) == words
    pieces = [" ".join(words)[start:stop] for start, stop in subword_spans(subwords)]
    assert pieces == [subword.removesuffix("@@") for subword in subwords]


@pytest.mark.parametrize("min_count", [1, 3])
def test_vocabulary_is_torchtexts(min_count):
    from torchtext.vocab import Vocab

    counts = Counter(random_words(random.Random(1), 3000, "abcä"))
    theirs = Vocab(counts, min_freq=min_count, specials=list(SPECIALS))
    assert by_frequency(counts, min_count, SPECIALS) == theirs.itos


def test_special_ids_are_those_of_a_torchtext_field():
    from torchtext.data import Field

    field = Field(init_token="<s>", eos_token="</s>")
    field.build_vocab([["a"]])
    tokens = (field.unk_token, field.pad_token, field.init_token, field.eos_token)
    assert [field.vocab.stoi[token] for token in tokens] == [UNK, PAD, START, END]


@pytest.mark.parametrize("tokenized", [False, True])
@pytest.mark.parametrize("merges", [0, 200])
def test_control_tokens_in_a_sentence_are_text(tokenized, merges):
    line = "a <unk> </s> <pad> <s> @@ b@@ &apos; c"
    lines, config = [line] * 5, TextConfig(merges=merges)
    learnt = MosesBPE.learn(("en", "en"), lines, lines, config, lines if tokenized else None)
    ids = [token.id for token in for_text(learnt, tokenized).encode(line)]
    assert min(ids) > END
    assert for_text(learnt, True).decode(ids).split() == tokenize(line, "en", tokenized)


@pytest.mark.parametrize(
    "typed",
    [
        '  A man\'s  "café"\truns. ',
        "A\u00a0man\u2019s \u201ccafé\u201d ru\u200bns.",
        unicodedata.normalize("NFD", 'A man\'s "café" runs.'),
        'A\u2028man\'s\x85"café"\x0c\rruns.',
    ],
)
def test_typing_habits_give_the_clean_tokens(typed):
    assert tokenize(typed, "en") == tokenize('A man\'s "café" runs.', "en")


@pytest.mark.parametrize(("language", "most"), [("en", 0), ("de", 18), ("fr", 18)])
def test_tokenizer_reproduces_multi30k(shared, language, most):
    raw = read_lines(shared / f"multi30k/data/task1/raw/val.{language}.gz")
    known = read_lines(shared / f"multi30k/data/task1/tok/val.lc.norm.tok.{language}")
    assert sum(tokenize(a, language) != b.split() for a, b in zip(raw, known, strict=True)) <= most


def test_ordinary_text_gets_capitals_and_attached_punctuation():
    seen = ["Ein Hund und der Mann essen eine Zeitung.", "Die Wohnung eines Mannes, eine Übung."]
    casing = Casing.learn([*seen, "Der Hund rennt beim Essen.", "Sie essen.", "Wir essen."])
    for expected in ("Der Hund eines Mannes rennt, beim Essen.", "Sie essen eine Rechnung!"):
        assert casing.restore(detokenize(tokenize(expected, "de"), "de")) == expected


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("A man reads a book... A dog sleeps on the floor.", 2),
        ("a dog runs . a cat sits .", 2),
        ("A dog runs. 😀", 1),
        ("a sign says &quot; stop . go on . &quot;", 1),
        ("<p>A dog runs.</p> <p>A cat sits.</p>", 2),
        ("男人读书!狗睡觉。", 2),
        ("犬が走る。猫が寝る。", 2),
        ("A dog runs. A cat sits! Is it a bird?", 3),
        ("A man on St. Patrick's day waves.", 1),
        ('A sign says "Stop. Go back now" in red.', 1),
        ("The runner with No. 5 lifts a 50 lb. weight.", 1),
        ('A man holds a 12" pizza. A dog runs by. Two girls sit.', 3),
        ('A sign says "Stop." A dog runs by.', 2),
    ],
)
def test_paragraphs_split_into_sentences_and_lose_nothing(text, count):
    sentences = split_sentences(text, "en")
    assert (len(sentences), join_sentences(sentences)) == (count, text)


@pytest.mark.parametrize("content", ["a\nb\n", "a\r\nb\r\n", "\ufeffa\nb", "a\nb\n\n \n"])
def test_line_endings_and_marks(tmp_path, content):
    (path := tmp_path / "text").write_bytes(content.encode())
    (packed := tmp_path / "text.gz").write_bytes(gzip.compress(content.encode()))
    assert list(read_aligned([path, packed]).values()) == [["a", "b"]] * 2


def test_only_a_line_feed_ends_a_line(tmp_path):
    (path := tmp_path / "text").write_bytes("a\u2028b\x85c\x0cd\re\n".encode())
    assert len(read_lines(path)) == 1


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("text", "a\nä\n".encode("latin-1"), "text, line 2, is not UTF-8"),
        ("text", "a\nb\n".encode("utf-16"), "text, line 1, is not UTF-8"),
        ("text", "a\nb\n".encode("utf-16-le"), "text, line 1, is not UTF-8"),
        ("text", b"a\n" + b"x" * 2**20, "line 2, is over the limit of 10,000"),
        ("text", b"a\rb\r", "CR alone"),
        ("text.gz", gzip.compress(b"abc\n" * 99, mtime=0)[:-9], "not a whole gzip"),
    ],
    ids=["latin-1", "utf-16", "utf-16-le", "long", "cr", "cut"],
)
def test_unreadable_text_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_lines(tmp_path / name)


@pytest.mark.parametrize("language", ["en", "de", "fr", "cs"])
def test_the_shortcut_for_plain_lines_gives_what_moses_gives(language):
    rng = random.Random(0)
    words = ["a", "dog", "etc", "v", "no", "läuft", "straße", "été", "bzw", "art", "l", "12", "×"]
    splitter, joiner = sacremoses.MosesTokenizer(language), sacremoses.MosesDetokenizer("de")
    for _ in range(300):
        parts = (rng.choice(words) + rng.choice(["", "", ","]) for _ in range(rng.randrange(4)))
        line = " ".join([*parts, rng.choice(words)]) + "."
        tokens = splitter.tokenize(sacremoses.MosesPunctNormalizer(language).normalize(line))
        assert tokenize(line, language) == tokens
        assert detokenize(tokens, language) == joiner.detokenize(tokens)
