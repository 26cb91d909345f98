# A lossless unigram model for Japanese and English, whose pieces may span words.
algorithm: unigram
vocab_size: 50000
span_words: true
special_tokens: ["<unk>", "<s>", "</s>", "<pad>"]
model_max_length: 2048

# The weights draw a similar amount of text from each language, and the budget bounds the memory.
data:
  - {path: wikimedia/wikipedia, name: 20231101.ja, weight: 0.03}
  - {path: wikimedia/wikipedia, name: 20231101.en, weight: 0.01}
sample_bytes: 100000000

card:
  title: Japanese and English unigram
  data: A seeded sample of the Japanese and English Wikipedia of 1 November 2023, by Wikipedia contributors.
  data_license: CC BY-SA 3.0 and GFDL
  language: [ja, en]
  datasets: [wikimedia/wikipedia]
