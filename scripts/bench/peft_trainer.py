"""transformers' Seq2SeqTrainer with peft, on the pretrained recipe's base, rank and batch."""

import tempfile
import time
from typing import Any

import peft
import transformers

from gmnmt.config_files import load_config
from gmnmt.files import read_lines
from gmnmt.text.base_subwords import FAMILIES, translator_files
from scripts.bench.process import FOLDER, Figures


def train(sentences_an_update: int, warm_up: int, updates: int, precision: str) -> Figures:
    """Sentences are grouped by length, which spares it most padding."""
    config = load_config("pretrained").model
    files = translator_files(str(config.pretrained))
    settings, tokenizer = files.config(FAMILIES), files.tokenizer()
    settings.dropout_rate = config.dropout
    adapters = peft.LoraConfig(r=config.rank, target_modules="all-linear", task_type="SEQ_2_SEQ_LM")
    model = peft.get_peft_model(files.network("AutoModelForSeq2SeqLM", settings), adapters)
    pairs = zip(read_lines(FOLDER / "train.en"), read_lines(FOLDER / "train.de"), strict=True)
    rows = [
        tokenizer(f"translate English to German: {source}", text_target=target)
        for source, target in [*pairs][: sentences_an_update * (updates + warm_up)]
    ]
    ends: list[tuple[float, int]] = []

    class Trainer(transformers.Seq2SeqTrainer):
        def training_step(self, model: Any, inputs: Any, *rest: Any) -> Any:
            ends.append((time.perf_counter(), int((inputs["labels"] >= 0).sum())))
            return super().training_step(model, inputs, *rest)

    with tempfile.TemporaryDirectory() as folder:
        arguments = transformers.Seq2SeqTrainingArguments(
            folder,
            per_device_train_batch_size=sentences_an_update,
            num_train_epochs=1,
            train_sampling_strategy="group_by_length",
            max_grad_norm=0,
            bf16=precision == "bf16",
            use_cpu=True,
            save_strategy="no",
            disable_tqdm=True,
        )
        Trainer(model, arguments, transformers.DataCollatorForSeq2Seq(tokenizer), rows).train()
    seconds = time.perf_counter() - ends[warm_up][0]
    return {"target tokens/s": sum(tokens for _, tokens in ends[warm_up:]) / seconds}
