# A lossless unigram model on WikiText-103.
algorithm: unigram
vocab_size: 32000
special_tokens: ["<unk>", "<s>", "</s>", "<pad>"]
model_max_length: 2048

data:
  - {path: Salesforce/wikitext, name: wikitext-103-raw-v1, split: train}
held_out:
  - {path: Salesforce/wikitext, name: wikitext-103-raw-v1, split: validation}

card:
  title: WikiText-103 unigram
  data: >-
    The training split of WikiText-103 (raw), articles by Wikipedia contributors,
    collected by Merity, Xiong, Bradbury and Socher (2016).
  data_license: CC BY-SA 3.0
  language: [en]
  datasets: [Salesforce/wikitext]
