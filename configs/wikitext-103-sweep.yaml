# For `hftok sweep`: five sizes of each algorithm on WikiText-103, and of BPE with two split patterns.
algorithm: [bpe, unigram, wordpiece]
vocab_size: [2000, 4000, 8000, 16000, 32000]
pattern: [gpt2, cl100k]
min_frequency: 2
limit_alphabet: 500
model_max_length: 2048

data:
  - {path: Salesforce/wikitext, name: wikitext-103-raw-v1, split: train}
held_out:
  - {path: Salesforce/wikitext, name: wikitext-103-raw-v1, split: validation}
