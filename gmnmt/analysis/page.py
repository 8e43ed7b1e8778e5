"""One self-contained HTML page that shows what each photo did to its sentence's translation."""

from collections.abc import Iterable, Iterator, Sequence
from html import escape
from pathlib import Path
from string import Template

from gmnmt.analysis.page_lines import Line
from gmnmt.analysis.page_photo import figure, legend, sentence
from gmnmt.analysis.page_tables import tables
from gmnmt.analysis.photo_effect import Effect, account_of, effects_on
from gmnmt.errors import InputError
from gmnmt.files import read_text, write_lines
from gmnmt.inference.engine import Engine
from gmnmt.text.words import Span


def _marked(text: str, spans: Iterable[Span]) -> str:
    parts, done = [], 0
    for start, stop in spans:
        if start < stop:
            parts.append(f"{escape(text[done:start])}<mark>{escape(text[start:stop])}</mark>")
            done = stop
    return "".join(parts) + escape(text[done:])


def _versions(effect: Effect) -> Iterator[tuple[str, str]]:
    line, seeing, blind, _ = effect
    if len(line.graph.nodes):
        yield "With the photo", _marked(seeing, (new for _, new in effect.changes))
    yield "Without a photo", _marked(blind, (old for old, _ in effect.changes))
    for reference in line.references:
        yield "Reference", escape(line.readable(reference))


def _section(engine: Engine, effect: Effect) -> str:
    line = effect.line
    badge = " <mark>changed by the photo</mark>" * bool(effect.changes)
    heading = f'<h2 id="line{line.number}">Line {line.number}{badge}</h2>' * bool(line.number)
    versions = "".join(f'<dt>{name}</dt><dd dir="auto">{t}</dd>' for name, t in _versions(effect))
    inside = "".join(tables(engine, line.graph, effect.hints))
    return (
        f'<section>{heading}<div class="overview">{figure(line)}<div class="text">{sentence(line)}'
        f'<dl>{versions}</dl><p class="account">{escape(account_of(engine, effect))}</p>'
        f"{legend(line)}</div></div>"
        f"<details{'' if line.number else ' open'}><summary>Inside the model</summary>"
        f'<div class="tables">{inside}</div></details></section>'
    )


def _count(effects: Sequence[Effect]) -> str:
    seeing = [effect for effect in effects if len(effect.line.graph.nodes)]
    changed = [effect.line.number for effect in seeing if effect.changes]
    if not seeing:
        return "No photo was used."
    if not seeing[0].line.number:
        return f"The photo {'changed' if changed else 'did not change'} the translation."
    links = ", ".join(f'<a href="#line{number}">{number}</a>' for number in changed)
    first = f" These lines come first: {links}." * bool(changed)
    return f"The photo changed {len(changed)} of {len(seeing)} translations.{first}"


def _about(engine: Engine, model: str, split: str | None) -> str:
    spec, (source, target) = engine.model.spec, engine.model.tokenizer.languages
    base = f" on {spec.model.pretrained.partition('@')[0]}" if spec.model.pretrained else ""
    encoder = spec.model.encoder if spec.feature_size else "text"
    about = f"Model: {model} ({encoder} encoder{base}, {source} to {target})."
    if control := spec.features_from.get("control"):
        about += f" It is a {control} control, so it does not get the photo that is shown."
    return f"{about} Split: {split}." if split else about


def write_page(
    engine: Engine, lines: Sequence[Line], path: Path, model: str, split: str | None = None
) -> None:
    """`model` and `split` are the names by which the user knows them."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path} must end in .html")
    effects = sorted(effects_on(engine, lines), key=lambda effect: not effect.changes)
    page = Template(read_text(Path(__file__).with_name("page.html"))).substitute(
        count=_count(effects),
        about=escape(_about(engine, model, split)),
        sections="\n".join(_section(engine, effect) for effect in effects),
    )
    write_lines(path, [page])
