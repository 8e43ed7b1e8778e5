"""Sentences share rows, so that all batches have one shape and little padding.

That matters because oneDNN builds a kernel, and CUDA records a graph, for each shape. Each token
knows its sentence, so the models' own masks keep attention within it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gmnmt.batch import Batch, Placement, Tokens, collate, lay_out, same_sentence, sizes_of
from gmnmt.constants import Specials
from gmnmt.graph import Graph
from gmnmt.models.network import Memory

# A softmax is fastest along rows of whole vectors.
_NARROWEST_ROW, _WIDTH_STEP, _NODE_WIDTH_STEP = 64, 32, 16
_LOOK_AHEAD = 128


class Layout(NamedTuple):
    rows: np.ndarray  # [sentences] the row of each, rising from 0
    widths: tuple[int, int] = (0, 0)  # of source and target rows; 0 is as wide as needed

    def repeated(self, times: int) -> Layout:
        count = self.rows[-1] + 1
        return self._replace(rows=np.concatenate([self.rows + n * count for n in range(times)]))


def row_widths(lengths: np.ndarray) -> tuple[int, int]:
    """Source and target widths that hold the longest sentence, and fill up at about one pace."""
    mean, longest = lengths.mean(0), lengths.max(0)
    sentences = max(longest.max(), _NARROWEST_ROW) / mean.max()
    steps = np.maximum((sentences * mean / _WIDTH_STEP).round(), np.ceil(longest / _WIDTH_STEP))
    return int(steps[0]) * _WIDTH_STEP, int(steps[1]) * _WIDTH_STEP


def fill_rows(
    lengths: np.ndarray, widths: tuple[int, int], rng: np.random.Generator
) -> list[list[int]]:
    """Rows of random sentences, each closed by the waiting one that fills it best."""
    order, roomy = rng.permutation(len(lengths)), 1.7 * lengths.sum(1).mean()
    waiting, coming = order[:_LOOK_AHEAD].copy(), order[_LOOK_AHEAD:].tolist()
    rows = []
    while len(waiting):
        row, room = [], np.array(widths)
        while (fits := (lengths[waiting] <= room).all(1)).any():
            pick = (fits if room.sum() > roomy else fits * lengths[waiting].sum(1)).argmax()
            row.append(int(waiting[pick]))
            room -= lengths[row[-1]]
            arrival = np.array([coming.pop()] if coming else [], int)
            waiting = np.concatenate([waiting[:pick], waiting[pick + 1 :], arrival])
        rows.append(row)
    return rows


def _in_rows(lengths: np.ndarray, rows: np.ndarray, width: int = 0) -> Placement:
    """One run after another, in the given rows."""
    before = lengths.cumsum() - lengths
    columns = before - before[rows.searchsorted(rows)]
    width = max(width, int((columns + lengths).max()))
    return Placement(lengths, rows * width + columns, (int(rows[-1]) + 1, width))


def _first_fit(counts: np.ndarray) -> Placement:
    """The largest first, each in the first row that has room."""
    needed = int(max(1, counts.max(), min(counts.sum(), _NARROWEST_ROW)))
    width = -(-needed // _NODE_WIDTH_STEP) * _NODE_WIDTH_STEP
    starts, free = np.zeros_like(counts), [width]
    for sentence in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]:
        count = int(counts[sentence])
        row = next((row for row, room in enumerate(free) if room >= count), len(free))
        if row == len(free):
            free.append(width)
        starts[sentence] = (row + 1) * width - free[row]
        free[row] -= count
    return Placement(counts, starts, (len(free), width))


def _gather(x: Tensor, places: Tensor) -> Tensor:
    """[rows, width, ...] by flat places, of which -1 gives any."""
    return x.flatten(0, 1).index_select(0, places.clamp(min=0).flatten()).unflatten(0, places.shape)


@dataclass(frozen=True)
class PackedBatch(Batch):
    """Visual nodes have rows of their own, since their number varies so much."""

    slots: Tensor  # [rows, most nodes] each source row's places in the flat nodes, or -1

    def beside_words(self, nodes: Tensor) -> tuple[Tensor, Tensor]:
        own = same_sentence(self.source.owners, _gather(self.node_owners, self.slots))
        return _gather(nodes, self.slots), own & (self.slots >= 0)[:, None]


def pack(
    graphs: Sequence[Graph],
    targets: Sequence[np.ndarray],
    specials: Specials,
    layout: Layout | None = None,
) -> PackedBatch:
    """Without a layout, only the nodes share rows."""
    rows, widths = layout or Layout(np.arange(len(graphs)))
    words, written, counts = sizes_of(graphs, targets)
    text = _in_rows(words, rows, widths[0]), _in_rows(written, rows, widths[1])
    visual = _first_fit(counts)
    slots = _in_rows(counts, rows, 1).fill(visual.places, -1)
    return PackedBatch(**vars(lay_out(graphs, targets, specials, *text, visual)), slots=slots)


@dataclass(frozen=True)
class PackedTargets(Batch):
    """For an encoder that we do not know: it gets a sentence a row, and only the decoder more."""

    rows: Tensor  # [sentences] each one's row of the target
    plain_target: Tokens
    plain_scored: Tensor


def pack_targets(
    graphs: Sequence[Graph], targets: Sequence[np.ndarray], specials: Specials, layout: Layout
) -> PackedTargets:
    plain = collate(graphs, targets, specials)
    grid = _in_rows(sizes_of(graphs, targets)[1], layout.rows, layout.widths[1])
    target = grid.tokens(plain.target.ids[plain.target.mask].numpy(), specials.pad)
    packed = replace(plain, target=target, scored=torch.from_numpy(grid.places))
    rows = torch.from_numpy(layout.rows)
    return PackedTargets(
        **vars(packed), rows=rows, plain_target=plain.target, plain_scored=plain.scored
    )


def encode_apart(encode: Callable[[Batch], Memory], batch: Batch) -> Memory:
    """Encode a sentence a row, and move each one's states to the row that its target is in."""
    if not isinstance(batch, PackedTargets):
        return encode(batch)
    visual = batch.nodes, batch.node_owners, batch.edges
    memory = encode(
        Batch(batch.source, batch.plain_target, batch.gold, batch.plain_scored, *visual)
    )
    real = (memory.owners >= 0).cpu().numpy()
    grid = _in_rows(real.sum(1), batch.rows.cpu().numpy(), _NARROWEST_ROW)
    places, owners = (
        grid.fill(values, -1).to(memory.owners.device)
        for values in (np.flatnonzero(real), grid.owners)
    )
    return Memory(_gather(memory.states, places), owners, memory.loss)
