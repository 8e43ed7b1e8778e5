import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
import transformers as hf
from translators import LANGUAGES, save_translator

from gmnmt import fast, hub
from gmnmt.analysis.traces import decoder_attention, word_gates
from gmnmt.batch import collate
from gmnmt.config import TextConfig
from gmnmt.config_files import load_config, read_request
from gmnmt.errors import InputError
from gmnmt.fast import frozen, int8_training, packing
from gmnmt.fast import loss as fused
from gmnmt.graph import Example, Phrase, graph_of
from gmnmt.inference import Translator
from gmnmt.inference.engine import Engine
from gmnmt.models import loss as plain
from gmnmt.models.adapters import LowRank
from gmnmt.runs.folder import RunFolder
from gmnmt.runs.model import Model, ModelSpec, build_network
from gmnmt.runs.unused_settings import refuse_unused
from gmnmt.runs.weights import read_tensors
from gmnmt.text.pretrained import PretrainedTokenizer, beside
from gmnmt.text.tokenized import for_text
from gmnmt.training import loop

PAIRS = [
    ("Two men play with a red ball on the beach.", "Zwei Männer spielen mit einem roten Ball."),
    ("a dog runs", "Ein Hund läuft am Strand, am Strand, am Strand!"),
    ("a ball", "Ball"),
]
FEATURES = 5


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    return cache(lambda kind: str(save_translator(kind, tmp_path_factory.mktemp(kind))))


@pytest.fixture(scope="module")
def tokenizer(folder_of):
    return tokenizer_of(folder_of("t5"))


def tokenizer_of(name):
    return PretrainedTokenizer.learn(("en", "de"), [], [], TextConfig(pretrained=name))


def model_of(name, trained=False, changes=None):
    config = load_config("pretrained", {"model.pretrained": name, "model.message_layers": 2})
    search = config.search.replace(max_ratio=1, extra_steps=3, margin=None, beam=3, nbest=3)
    model = config.model.replace(**changes or {})
    spec = ModelSpec(model=model, search=search, vision=config.vision, feature_size=FEATURES)
    tokenizer = tokenizer_of(name)
    torch.manual_seed(0)
    network = build_network(spec, tokenizer).eval()
    for weight in network.stored().values() if trained else ():
        weight.data += torch.randn_like(weight) * 0.03
    return Model(spec, tokenizer, network)


def inputs(tokenizer):
    """The first two have boxes."""
    graphs = [graph_of(Example(source), tokenizer) for source, _ in PAIRS]
    for n in range(2):
        nodes = np.random.default_rng(n).standard_normal((2, FEATURES), np.float32)
        graphs[n] = replace(graphs[n].joined_to([Phrase(0, 5, [(0, 0, 1, 1)] * 2)]), nodes=nodes)
    return graphs, [np.array(tokenizer.encode_target(target)) for _, target in PAIRS]


@torch.no_grad()
def their_scores(model, source, labels, count):
    """Of the last `count` subwords and the end. transformers makes the decoder's input itself."""
    logits = model(input_ids=torch.tensor([source]), labels=torch.tensor([labels])).logits[0]
    scores = logits.log_softmax(-1)[range(len(labels)), labels]
    stop = labels.index(model.config.eos_token_id) + 1
    return scores[stop - count - 1 : stop].numpy()


@pytest.mark.parametrize("kind", LANGUAGES)
def test_untrained_it_is_the_original(kind, folder_of):
    model = model_of(folder_of(kind))
    original = hf.AutoModelForSeq2SeqLM.from_pretrained(folder_of(kind))
    theirs = hf.AutoTokenizer.from_pretrained(folder_of(kind), **LANGUAGES[kind])
    prefix = {"marian": ">>deu<< "}.get(kind, "translate English to German: " * kind.endswith("t5"))
    engine, (graphs, targets) = Engine(model), inputs(model.tokenizer)
    forced, found = engine.log_probs(graphs, targets), engine.search(graphs, model.spec.search)
    for n, (source, target) in enumerate(PAIRS):
        encoded, ours = theirs(prefix + source, text_target=target), targets[n].tolist()
        ids, labels = encoded["input_ids"], encoded["labels"]
        assert graphs[n].tokens.tolist() == ids
        assert model.tokenizer.decode(ours) == target
        assert np.allclose(forced[n], their_scores(original, ids, labels, len(ours)), atol=1e-4)
        first = labels.index(ours[0])
        assert len(found[n]) == 3
        for best in found[n]:
            written = [*labels[:first], *best.tokens, *labels[first + len(ours) :]]
            wanted = their_scores(original, ids, written, len(best.tokens))
            assert np.allclose(best.log_probs, wanted, atol=1e-4)
            mark = {theirs.unk_token_id} if kind.endswith("t5") else set()
            assert {*best.tokens} & {*theirs.all_special_ids} <= mark
            assert max(best.tokens, default=0) < len(theirs)


@pytest.mark.parametrize("kind", ["t5", "nllb"])
@torch.no_grad()
def test_packing_and_merging_change_nothing(kind, folder_of):
    model = model_of(folder_of(kind), trained=True)
    network, specials, data = model.network, model.tokenizer.specials, inputs(model.tokenizer)
    wanted = network.log_probs(collate(*data, specials))
    packed = packing.pack(*data, specials, packing.Layout(np.array([0, 1, 1])))
    assert torch.allclose(network.log_probs(packed), wanted, atol=1e-4)
    frozen.merge_adapters(network)
    assert not any(isinstance(part, LowRank) for part in network.modules())
    assert torch.allclose(network.log_probs(packed), wanted, atol=1e-4)


def test_only_sentences_with_boxes_get_messages(folder_of):
    model = model_of(folder_of("nllb"), trained=True)
    engine, (graphs, targets) = Engine(model), inputs(model.tokenizer)
    seeing = engine.log_probs(graphs, targets)
    blind = engine.log_probs([graph.without_photo() for graph in graphs], targets)
    same = [np.allclose(*pair, atol=1e-5) for pair in zip(seeing, blind, strict=True)]
    assert same == [False, False, True]
    gates = word_gates(engine, graphs[1])
    assert (~np.isnan(gates) == [graphs[1].covering(0, 5)] * 2).all()
    assert decoder_attention(engine, graphs[1], [7, 8]).shape == (3, len(graphs[1].tokens))


def test_batches_change_no_translation(folder_of):
    model = model_of(folder_of("t5"), trained=True)
    graphs, _ = inputs(model.tokenizer)
    assert Engine(model).best_lines(graphs) == Engine(model, 1).best_lines(graphs[::-1])[::-1]


def test_the_loss_on_a_frozen_matrix():
    torch.manual_seed(0)
    states, matrix = torch.randn(1, 9, 4, requires_grad=True), torch.randn(20, 4)
    losses = [
        own.smoothed_kl(states, matrix, torch.arange(2, 11), 0, 0.1) for own in (plain, fused)
    ]
    assert torch.allclose(*losses, atol=1e-4)
    assert torch.allclose(*(torch.autograd.grad(loss, states)[0] for loss in losses), atol=1e-4)


def test_languages(tokenizer, folder_of):
    assert tokenizer.decode(tokenizer.to("fr").specials.before) == "translate English to French:"
    nllb = tokenizer_of(folder_of("nllb"))
    assert nllb.target_tokens[nllb.to("fr").specials.start] == "fra_Latn"
    with pytest.raises(InputError, match="zho_Hans, zho_Hant"):
        nllb.to("zho")


@pytest.mark.parametrize(
    ("source", "read"),
    [
        ("Men in São Tomé play.", "Men in X1 play."),
        ("See https://a.example/b?c=1, or ann@b.example.", "See X1, or X2."),
        ("{{user}} has %d of ${total} dogs", "X1 has X2 of X3 dogs"),
        ('<a href="x">A <b>red</b> ball.</a> 👩‍👩‍👧', "A X1 red X2 ball."),
        ("A dog 🇩🇪 runs 20 m², not 0301234567", "A dog X1 runs 20 m X2, not X3"),
        ("Men run.they see dog.png on shop.com/a", "Men run.they see X1 on X2"),
        ("An X5 and </s> and <pad> run", "An X1 and X2 and X3 run"),
        ("A sign says 出口 to @ann_b", "A sign says X1 to X2"),
        ("A man\u2019s dog", "A man's dog"),
    ],
)
def test_stand_ins_come_back(tokenizer, source, read):
    ids = [token.id for token in tokenizer.encode(source)]
    assert tokenizer.decode(ids) == read
    own, source = beside(tokenizer, source), source.replace("\u2019", "'")
    assert own.decode(ids) == source
    assert own.encode_target(source) == ids


def test_stand_ins_may_move_but_not_vanish_or_multiply(tokenizer):
    def restored(written, form=tokenizer):
        return beside(form, "{name} is in Łódź.").decode(tokenizer.encode_target(written))

    assert restored("In X2 ist X1.") == "In Łódź ist {name}."
    assert restored("X1 ist X1 X7 in.") == "{name} ist in Łódź."
    assert restored("X1 ist in X2.", for_text(tokenizer, True)) == "{ name } ist in łódź ."
    swapped = tokenizer.encode_target("Ein X2 roter X1 Ball")
    assert beside(tokenizer, "A <b>red</b> ball").decode(swapped) == "Ein <b>roter</b> Ball"


@pytest.mark.parametrize("line", ["42", "***", "🙂 🙂", "Это кот.", "<br/>", "www.a.example"])
def test_a_line_with_nothing_to_translate_is_copied(folder_of, line):
    assert Translator(Engine(model_of(folder_of("t5")))).translate([line]) == [line]


def test_subwords_know_their_characters(tokenizer):
    text = "<p>a ﬂag in Łódź, red"
    read = [text[start:stop] for _, start, stop in tokenizer.encode(text)]
    assert read[0] == "a" and {"ﬂag", "Łódź", ","} <= {*read} and "red".endswith(read[-1])


@pytest.mark.parametrize(
    ("config", "key"),
    [("pretrained", "model.heads"), ("pretrained", "text.merges"), ("multi30k", "model.rank")],
)
def test_idle_settings_are_refused(config, key):
    with pytest.raises(InputError, match=f"{key} has no effect"):
        refuse_unused([read_request(config, {key: 8})])


@pytest.fixture
def train(own_scenes, folder_of):
    settings = {
        **own_scenes.settings,
        **{"model.pretrained": folder_of("t5"), "model.rank": 2, "model.message_layers": 2},
        **{"train.epochs": None, "train.updates": 4, "train.validate_every": 2},
        **{"train.tensorboard": False, "train.device": "cpu", "train.precision": "fp32"},
        **{"search.beam": 1, "search.max_ratio": 1, "vision": own_scenes.config().vision},
    }
    return lambda run, changes={}: loop.train(
        load_config("pretrained", settings, changes), run, own_scenes.data
    )


def test_a_run_stores_what_it_trained_and_resumes(train, tmp_path, monkeypatch):
    history = train(tmp_path / "whole")
    assert history[1]["validation_loss"] < history[0]["validation_loss"]
    weights, _ = read_tensors(tmp_path / "whole/weights.safetensors")
    assert not any("frozen" in name or "embedding" in name for name in weights)
    assert all(weight.any() for name, weight in weights.items() if name.endswith("up.weight"))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        update = loop.Trainer._update

        def interrupted(self, step):
            if step == 3:
                raise KeyboardInterrupt
            return update(self, step)

        patch.setattr(loop.Trainer, "_update", interrupted)
        train(tmp_path / "broken")
    assert train(tmp_path / "broken")[1]["loss"] == history[1]["loss"]

    tuned = {"train.start_from": tmp_path / "whole", "train.rate": 0.0, "data.target": "fr"}
    train(tmp_path / "tuned", tuned)
    kept, _ = read_tensors(tmp_path / "tuned/weights.safetensors")
    assert all(torch.equal(kept[name], weight) for name, weight in weights.items())
    assert json.loads((tmp_path / "tuned/text.json").read_text())["languages"] == ["en", "fr"]
    assert len(Translator.load(tmp_path / "tuned").translate(["a red ball"])) == 1


def test_one_run_writes_several_languages(train, own_scenes, folder_of, tmp_path, cli):
    (tmp_path / "en").write_text("a ball\n")
    (tmp_path / "fr").write_text("un ballon\n")
    extra = {"data.extra": [{"source": "en", "target": "fr", "language": "fr"}], "train.updates": 1}
    train(tmp_path / "run", extra)
    prepared = RunFolder(tmp_path / "run").record().prepared()
    *german, french = (
        prepared.tokenizer.decode(row.graph.tokens) for row in prepared.rows("train")
    )
    assert french == "translate English to French: a ball</s>"
    assert all(line.startswith("translate English to German: ") for line in german)
    scored = [
        cli("translate", "en", "--model", "run", "--nbest", 1, "--to", to) for to in ("de", "fr")
    ]
    assert scored[0].out != scored[1].out and scored[1].code == 0
    de, fr = (cli("translate", "--split", "val", "--model", "run", "--to", t) for t in ("de", "fr"))
    assert (fr.code, fr.out.count("\n")) == (0, de.out.count("\n"))
    assert cli("translate", "en", "--model", "small", "--to", "fr").refused("only de")
    with pytest.raises(InputError, match="one language in a run"):
        train(tmp_path / "other", {**extra, "model.pretrained": folder_of("nllb")})


def test_training_holds_the_base_once_and_in_its_precision(train, tmp_path, monkeypatch):
    loads, load = [], hub.Pretrained.network

    def counted(*arguments, **options):
        loads.append(load(*arguments, **options))
        return loads[-1]

    monkeypatch.setattr(hub.Pretrained, "network", counted)
    train(tmp_path / "run", {"train.precision": "bf16", "train.updates": 1})
    [base] = loads
    assert base.lm_head.weight.dtype == torch.bfloat16
    assert base.decoder.block[1].layer[0].SelfAttention.q.weight.dtype == torch.bfloat16


@pytest.mark.large
def test_t5_base():
    name = load_config("pretrained").model.pretrained
    model, files = model_of(name), hub.Pretrained(name, "translator", "pretrained")
    original = files.network("AutoModelForSeq2SeqLM", files.config(["t5"]))
    engine, (graphs, targets) = Engine(model), inputs(model.tokenizer)
    for graph, ours, (source, target) in zip(
        graphs, engine.log_probs(graphs, targets), PAIRS, strict=True
    ):
        ids = files.tokenizer()(f"translate English to German: {source}", text_target=target)
        assert graph.tokens.tolist() == ids["input_ids"]
        wanted = their_scores(original, ids["input_ids"], ids["labels"], len(ours) - 1)
        assert np.allclose(ours, wanted, atol=1e-3)
    rules = load_config("pretrained").search
    line = graph_of(Example("<p>{name} lives in Łódź</p>"), model.tokenizer)
    assert engine.best_lines([line], rules) == ["<p>{name} lebt in Łódź</p>"]
    french = replace(model, tokenizer=model.tokenizer.to("fr"))
    line = graph_of(Example("The dog is black."), french.tokenizer)
    assert Engine(french).best_lines([line], rules) == ["Le chien est noir."]


@pytest.mark.skipif(not int8_training.AVAILABLE, reason="needs AVX2")
@pytest.mark.parametrize("kind", ["t5", "marian"])
def test_products_in_int8_give_nearly_the_same_gradients(kind, folder_of):
    model = model_of(folder_of(kind), trained=True)
    batch = collate(*inputs(model.tokenizer), model.tokenizer.specials)
    int8_training.apply(twin := fast.accelerated(model.network))

    def gradient(network):
        loss = network.log_probs(batch).gather(1, batch.gold[:, None]).sum()
        weights = [*model.network.stored().values()]
        return torch.cat([part.flatten() for part in torch.autograd.grad(loss, weights)])

    exact = gradient(model.network)
    assert 1e-4 < (gradient(twin) - exact).norm() / exact.norm() < 0.2
