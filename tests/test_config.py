from pathlib import Path

import pytest

from gmnmt.analysis.plan import plan_jobs
from gmnmt.config import Config
from gmnmt.config_files import dotted_keys, load_config, parse_overrides
from gmnmt.errors import InputError
from gmnmt.models.encoders import view_of

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/**/*.yaml")), ids=lambda p: p.stem)
def test_built_in_configs_load_by_name(path, tmp_path):
    name = path.relative_to(ROOT / "configs").with_suffix("").as_posix()
    if path.parent.name == "experiments":
        assert len(plan_jobs(name, tmp_path, {})) > 1
    else:
        assert view_of(load_config(name).model) in (None, "boxes", "photo", "grid")


def test_the_defaults_are_the_papers_recipe():
    paper = load_config("paper")
    assert paper.replace(vision=Config().vision, search=Config().search) == Config()
    assert paper.search == Config().search.replace(min_ratio=0.5, max_ratio=2)
    assert (paper.train.updates, paper.train.batch_tokens, paper.train.warmup) == (
        80000,
        2000,
        4000,
    )


def test_overrides_are_typed():
    typed = ["train.rate=1e-3", "train.pack=false", "data.images=2017", "train.betas=[0.5, 0.6]"]
    config = load_config("multi30k", parse_overrides(typed))
    assert (config.train.rate, config.train.pack, config.train.betas) == (0.001, False, (0.5, 0.6))
    assert config.data.images == [Path("2017")]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.dropuot=0.1", "model.dropuot; did you mean model.dropout"),
        ("dropout=0.1", "did you mean model.dropout"),
        ("trian.epochs=1", "did you mean train"),
        ("train.epochs=many", "train.epochs: .*integer.*'many'"),
        ("train.rate=nan", "train.rate: .*finite"),
        ("model.heads=7", r"heads \(7\) must divide size \(160\)"),
        ("model.size=16000", "limit of 1,000,000,000 parameters"),
        ("search.beam=65", "search.beam: .* 64"),
        ("model.size=165", "size / heads to be even"),
        ("epochs", "key=value"),
    ],
)
def test_faults_are_named(override, message):
    with pytest.raises(InputError, match=message):
        load_config("multi30k", parse_overrides([override]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nseed: 2", "seed is given twice"),
        ("model:\n\tsize: 8", "not valid YAML"),
        ("base: own.yaml", "its own base"),
        ("base: nothing", "no config nothing"),
        ("base:", "no config ''"),
        ("- a", "key: value"),
        ("data: &a {files: *a}", "contains itself"),
    ],
)
def test_faulty_files_are_named(tmp_path, text, message):
    (path := tmp_path / "own.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_config(path)


def test_yaml_leaves_each_value_to_its_settings_type(tmp_path):
    text = "data: {source: on, target: no, images: 2017-01-01, tokenized: no}\ntrain.updates: 1_000"
    (path := tmp_path / "own.yaml").write_text(text)
    data = (config := load_config(path)).data
    assert (data.source, data.target, data.images) == ("on", "no", [Path("2017-01-01")])
    assert (data.tokenized, config.train.updates) == (False, 1000)


def test_the_first_releases_name_for_fast_is_read():
    assert not load_config("quick", parse_overrides(["train.compile=false"])).train.fast


def test_a_captioner_cannot_drop_its_photo():
    with pytest.raises(InputError, match="needs its photo"):
        load_config("captioner", {"train.photo_dropout": 0.1})


def test_a_file_saved_on_windows_with_an_emptied_section(tmp_path):
    text = "\ufeffbase: paper\r\nmodel:\r\n#  size: 64\r\ntrain:\r\n  rate: 1e-3  \r\n"
    (path := tmp_path / "own.yaml").write_bytes(text.encode())
    assert load_config(path) == load_config("paper", {"train.rate": 0.001})


def test_every_setting_is_documented():
    page = (ROOT / "docs/configs.md").read_text()
    assert [key for key in dotted_keys(Config) if f"`{key}`" not in page] == []
