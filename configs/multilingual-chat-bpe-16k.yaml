# Byte-level BPE that costs about the same in 16 languages, with superwords, ready for chat.
algorithm: bpe
vocab_size: 16000
pattern: o200k
superwords_after: 9600
superword_bytes: 400000000
model_max_length: 8192

special_tokens: ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|pad|>"]
bos_token: "<|endoftext|>"
eos_token: "<|im_end|>"
pad_token: "<|pad|>"
reserved_tokens: 16
added_tokens: ["<think>", "</think>"]
chat_template: |-
  {%- for message in messages %}
  {{- '<|im_start|>' + message.role + '\n' + message.content + '<|im_end|>\n' }}
  {%- endfor %}
  {%- if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}

# Each language gets a sixteenth of the sample.
sample_bytes: 80000000
data:
  - {path: wikimedia/wikipedia, name: 20231101.ar, language: ar}
  - {path: wikimedia/wikipedia, name: 20231101.de, language: de}
  - {path: wikimedia/wikipedia, name: 20231101.el, language: el}
  - {path: wikimedia/wikipedia, name: 20231101.en, language: en}
  - {path: wikimedia/wikipedia, name: 20231101.fr, language: fr}
  - {path: wikimedia/wikipedia, name: 20231101.he, language: he}
  - {path: wikimedia/wikipedia, name: 20231101.hi, language: hi}
  - {path: wikimedia/wikipedia, name: 20231101.ja, language: ja}
  - {path: wikimedia/wikipedia, name: 20231101.ko, language: ko}
  - {path: wikimedia/wikipedia, name: 20231101.ru, language: ru}
  - {path: wikimedia/wikipedia, name: 20231101.es, language: es}
  - {path: wikimedia/wikipedia, name: 20231101.sw, language: sw}
  - {path: wikimedia/wikipedia, name: 20231101.th, language: th}
  - {path: wikimedia/wikipedia, name: 20231101.tr, language: tr}
  - {path: wikimedia/wikipedia, name: 20231101.vi, language: vi}
  - {path: wikimedia/wikipedia, name: 20231101.zh, language: zh}

# The same news in every language. Run the recipe in a clone of https://github.com/MicrosoftTranslator/NTREX.
parity:
  ar: NTREX-128/newstest2019-ref.arb.txt
  de: NTREX-128/newstest2019-ref.deu.txt
  el: NTREX-128/newstest2019-ref.ell.txt
  en: NTREX-128/newstest2019-src.eng.txt
  fr: NTREX-128/newstest2019-ref.fra.txt
  he: NTREX-128/newstest2019-ref.heb.txt
  hi: NTREX-128/newstest2019-ref.hin.txt
  ja: NTREX-128/newstest2019-ref.jpn.txt
  ko: NTREX-128/newstest2019-ref.kor.txt
  ru: NTREX-128/newstest2019-ref.rus.txt
  es: NTREX-128/newstest2019-ref.spa.txt
  sw: NTREX-128/newstest2019-ref.swa.txt
  th: NTREX-128/newstest2019-ref.tha.txt
  tr: NTREX-128/newstest2019-ref.tur.txt
  vi: NTREX-128/newstest2019-ref.vie.txt
  zh: NTREX-128/newstest2019-ref.zho-CN.txt

card:
  title: Multilingual byte-level BPE for chat
  data: >-
    A seeded sample of the Wikipedia of 1 November 2023 in 16 languages, by Wikipedia contributors.
    The languages were balanced on NTREX-128 (Federmann, Kocmi and Xin, 2022; CC BY-SA 4.0).
  data_license: CC BY-SA 3.0 and GFDL
  language: [ar, de, el, en, fr, he, hi, ja, ko, ru, es, sw, th, tr, vi, zh]
  datasets: [wikimedia/wikipedia]
