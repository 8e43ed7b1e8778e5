from test_pretrained import folder_of, tokenizer  # noqa: F401

from gmnmt.text.lacking import MARK, LackingLetters


def test_letters_that_the_vocabulary_lacks_are_spelt_in_others(tokenizer):  # noqa: F811
    text = "Äpfel, Öl und maïs im Canoë mit cœur"
    assert tokenizer.decode(ids := tokenizer.encode_target(text)) == text
    assert tokenizer.specials.unknown not in ids
    assert tokenizer.specials.unknown in tokenizer.encode_target("Äø")
    assert LackingLetters(["Ää"]).spell("Ä") == "Ä"
    assert LackingLetters(["ä"]).restore(f"{MARK}x {MARK}ä") == "x Ä"
