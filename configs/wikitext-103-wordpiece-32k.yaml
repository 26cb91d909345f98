# A cased, BERT-style WordPiece on WikiText-103.
algorithm: wordpiece
vocab_size: 32000
min_frequency: 2
limit_alphabet: 1000
lowercase: false
special_tokens: ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
model_max_length: 512

data:
  - {path: Salesforce/wikitext, name: wikitext-103-raw-v1, split: train}
held_out:
  - {path: Salesforce/wikitext, name: wikitext-103-raw-v1, split: validation}

card:
  title: WikiText-103 WordPiece
  data: >-
    The training split of WikiText-103 (raw), articles by Wikipedia contributors,
    collected by Merity, Xiong, Bradbury and Socher (2016).
  data_license: CC BY-SA 3.0
  language: [en]
  datasets: [Salesforce/wikitext]
