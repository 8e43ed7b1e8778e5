"""Tiny random translators of each family, with real tokenizers, saved as a user's would be."""

import io
import json

import sentencepiece
import torch
import transformers as hf
from transformers.models.m2m_100.tokenization_m2m_100 import FAIRSEQ_LANGUAGE_CODES

TEXT = [
    "translate English to German: a dog runs on the beach. Two men play with a red ball!",
    "French Ein Hund läuft am Strand, zwei Männer spielen mit einem roten Ball?",
    "abcdefghijklmnopqrstuvwxyz ABCDEFGHIJKLMNOPQRSTUVWXYZ 0123456789 äöüß ' - $ % ( )",
]
T5 = {"d_model": 16, "d_kv": 6, "d_ff": 24, "num_layers": 2, "num_heads": 2}
BART = {
    **{"d_model": 16, "scale_embedding": True, "init_std": 0.3, "max_position_embeddings": 128},
    **{f"{side}_layers": 2 for side in ("encoder", "decoder")},
    **{f"{side}_attention_heads": 2 for side in ("encoder", "decoder")},
    **{f"{side}_ffn_dim": 24 for side in ("encoder", "decoder")},
}
# What transformers' own tokenizer calls English and German.
LANGUAGES = {
    "t5": {},
    "gated-t5": {},
    "marian": {},
    "mbart": {"src_lang": "en_XX", "tgt_lang": "de_DE"},
    "mbart50": {"src_lang": "en_XX", "tgt_lang": "de_DE"},
    "m2m100": {"src_lang": "en", "tgt_lang": "de"},
    "nllb": {"src_lang": "eng_Latn", "tgt_lang": "deu_Latn"},
}


def _tokenizer(kind, folder):
    written, spm, vocabulary = io.BytesIO(), folder / "pieces", folder / "ids"
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXT), model_writer=written, model_type="bpe", vocab_size=130,
        character_coverage=1, num_threads=1, minloglevel=2,
    )  # fmt: skip
    spm.write_bytes(written.getvalue())
    model = sentencepiece.SentencePieceProcessor(model_proto=written.getvalue())
    pieces = [model.id_to_piece(n) for n in range(3, len(model))]
    fairseq = ["<s>", "<pad>", "</s>", "<unk>", *pieces]
    marian = ["</s>", "<unk>", ">>deu<<", ">>fra<<", *pieces, "<pad>"]
    ids = {token: n for n, token in enumerate(marian if kind == "marian" else fairseq)}
    vocabulary.write_text(json.dumps(ids))
    if kind == "marian":
        return hf.MarianTokenizer(str(spm), str(spm), str(vocabulary))
    if kind == "m2m100":
        codes = [f"__{code}__" for code in FAIRSEQ_LANGUAGE_CODES["m2m100"]]
        return hf.M2M100Tokenizer(str(vocabulary), str(spm), additional_special_tokens=codes)
    if kind == "nllb":
        cuts = [(piece[:n], piece[n:]) for piece in pieces for n in range(1, len(piece))]
        return hf.NllbTokenizer(ids, [pair for pair in cuts if {*pair} <= ids.keys()])
    if kind.endswith("t5"):
        return hf.T5Tokenizer([(t, -1.0) for t in ["<pad>", "</s>", "<unk>", *pieces]], extra_ids=2)
    unigram = hf.MBartTokenizer if kind == "mbart" else hf.MBart50Tokenizer
    return unigram([(token, -1.0) for token in fairseq])


def _config(kind, size, pad):
    if kind.endswith("t5"):
        gated = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
        near = {"relative_attention_num_buckets": 8, "relative_attention_max_distance": 12}
        options = T5 | near | (gated if kind == "gated-t5" else {})
        return hf.T5Config(vocab_size=size, decoder_start_token_id=0, **options)
    if kind == "marian":
        ids = {"pad_token_id": pad, "decoder_start_token_id": pad, "eos_token_id": 0}
        return hf.MarianConfig(vocab_size=size, activation_function="swish", **ids, **BART)
    return (hf.MBartConfig if "mbart" in kind else hf.M2M100Config)(vocab_size=size, **BART)


def save_translator(kind, folder):
    tokenizer = _tokenizer(kind, folder)
    torch.manual_seed(0)
    # Real models too have more embeddings than tokens.
    config = _config(kind, len(tokenizer) + 3, tokenizer.pad_token_id)
    model = hf.AutoModelForSeq2SeqLM.from_config(config)
    for name, tensor in model.state_dict().items():
        # Left as ones and zeros, they could be mixed up or left out unnoticed.
        if "norm" in name or name.endswith("bias"):
            tensor += torch.randn_like(tensor) * 0.2
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
