import gzip
import random
import unicodedata
from collections import Counter

import pytest

from gmnmt.config import TextConfig
from gmnmt.constants import END, PAD, SPECIALS, START, UNK
from gmnmt.errors import InputError
from gmnmt.files import read_aligned, read_lines
from gmnmt.text.casing import Casing
from gmnmt.text.codec import TextCodec
from gmnmt.text.subwords import Segmenter, join_subwords, learn_codes, word_of_each
from gmnmt.text.tokenizer import detokenize, split_sentences, tokenize
from gmnmt.text.vocabulary import Vocabulary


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
    assert word_of_each(subwords) == [n for n, w in enumerate(words) for _ in segmenter.split(w)]


@pytest.mark.parametrize("min_count", [1, 3])
def test_vocabulary_is_torchtexts(min_count):
    from torchtext.vocab import Vocab

    counts = Counter(random_words(random.Random(1), 3000, "abcä"))
    theirs = Vocab(counts, min_freq=min_count, specials=list(SPECIALS))
    assert Vocabulary.from_counts(counts, min_count).tokens == theirs.itos


def test_special_ids_are_those_of_a_torchtext_field():
    from torchtext.data import Field

    field = Field(init_token="<s>", eos_token="</s>")
    field.build_vocab([["a"]])
    tokens = (field.unk_token, field.pad_token, field.init_token, field.eos_token)
    assert [field.vocab.stoi[token] for token in tokens] == [UNK, PAD, START, END]


@pytest.mark.parametrize("tokenized", [False, True])
@pytest.mark.parametrize("merges", [0, 200])
def test_control_tokens_in_a_sentence_are_text(tokenized, merges):
    words = tokenize("a <unk> </s> <pad> <s> @@ b@@ &apos; c", "en", tokenized)
    counts = Counter(words * 5)
    codec = TextCodec.learn(("en", "de"), (counts, counts), Casing(), TextConfig(merges=merges))
    ids = codec.source.encode(words)
    assert min(ids) > END
    assert codec.target.decode(ids) == words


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
    words = tokenize("der hund eines mannes rennt, beim essen. sie essen eine rechnung!", "de")
    expected = "Der Hund eines Mannes rennt, beim Essen. Sie essen eine Rechnung!"
    assert (
        " ".join(casing.restore(detokenize(s, "de")) for s in split_sentences(words, "de"))
        == expected
    )


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("", 0),
        ("A dog runs. A cat sits! Is it a bird?", 3),
        ("A man on St. Patrick's day waves.", 1),
        ('A sign says "Stop. Go back now" in red.', 1),
        ("The runner with No. 5 lifts a 50 lb. weight.", 1),
        ('A man holds a 12" pizza. A dog runs by. Two girls sit.', 3),
        ('"A dog runs by. Two girls sit down."', 2),
        ('A sign says "Stop." A dog runs by.', 2),
    ],
)
def test_paragraphs_split_into_sentences_and_lose_nothing(text, count):
    words = tokenize(text, "en")
    sentences = split_sentences(words, "en")
    assert len(sentences) == count
    assert "".join(word for sentence in sentences for word in sentence) == "".join(words)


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
