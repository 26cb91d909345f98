# The reference recipe: byte-level BPE on WikiText-103.
algorithm: bpe
vocab_size: 32000
min_frequency: 2
pattern: gpt2
add_prefix_space: false
special_tokens: ["<unk>", "<s>", "</s>", "<pad>"]
model_max_length: 2048

data:
  - {path: Salesforce/wikitext, name: wikitext-103-raw-v1, split: train}
held_out:
  - {path: Salesforce/wikitext, name: wikitext-103-raw-v1, split: validation}

card:
  title: WikiText-103 byte-level BPE
  data: >-
    The training split of WikiText-103 (raw), articles by Wikipedia contributors,
    collected by Merity, Xiong, Bradbury and Socher (2016).
  data_license: CC BY-SA 3.0
  language: [en]
  datasets: [Salesforce/wikitext]
