# The reference recipe on a fiftieth of the text, for a quick run.
algorithm: bpe
vocab_size: 16000
min_frequency: 2
pattern: gpt2
add_prefix_space: false
special_tokens: ["<unk>", "<s>", "</s>", "<pad>"]
model_max_length: 2048

data:
  - {path: Salesforce/wikitext, name: wikitext-2-raw-v1, split: train}
held_out:
  - {path: Salesforce/wikitext, name: wikitext-2-raw-v1, split: validation}

card:
  title: WikiText-2 byte-level BPE
  data: >-
    The training split of WikiText-2 (raw), articles by Wikipedia contributors,
    collected by Merity, Xiong, Bradbury and Socher (2016).
  data_license: CC BY-SA 3.0
  language: [en]
  datasets: [Salesforce/wikitext]
