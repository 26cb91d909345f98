# Byte-level BPE on WikiText-103 whose last 40% of tokens may span words.
algorithm: bpe
vocab_size: 32000
pattern: cl100k
superwords_after: 19200
max_token_words: 4
# The corpus is larger, so training uses a seeded sample of this size and stays within 4 GB.
superword_bytes: 100000000
special_tokens: ["<unk>", "<s>", "</s>", "<pad>"]
model_max_length: 2048

data:
  - {path: Salesforce/wikitext, name: wikitext-103-raw-v1, split: train}
held_out:
  - {path: Salesforce/wikitext, name: wikitext-103-raw-v1, split: validation}

card:
  title: WikiText-103 byte-level BPE with superwords
  data: >-
    The training split of WikiText-103 (raw), articles by Wikipedia contributors,
    collected by Merity, Xiong, Bradbury and Socher (2016).
  data_license: CC BY-SA 3.0
  language: [en]
  datasets: [Salesforce/wikitext]
