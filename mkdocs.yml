site_name: hf_tokenizers_ext
site_description: Fast, trainable tokenizers for Hugging Face transformers, in Python and numba
site_dir: out/site

theme:
  name: material
  font: false # Web fonts would make each reader's browser call a third party.
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight, toc.follow]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      toggle: {icon: material/weather-night, name: Switch to dark mode}
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      toggle: {icon: material/weather-sunny, name: Switch to light mode}
extra_css: [style.css]
hooks: [scripts/site_hooks.py]

plugins:
  - search:
      separator: '[\s\-,:!=\[\]()"`/.]+' # so that `encode_flat` is found in `PipelineTokenizer.encode_flat`

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

# `mkdocs build --strict` fails on a warning.
validation:
  absolute_links: warn
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Concepts: concepts.md
  - Troubleshooting: troubleshooting.md
  - Use a tokenizer:
      - guides/speed-up-a-tokenizer.md
      - guides/encode-and-decode.md
      - guides/serve-with-vllm-or-sglang.md
      - guides/control-compiling-and-threads.md
  - Make a tokenizer:
      - guides/read-a-corpus.md
      - guides/train-a-vocabulary.md
      - guides/use-fewer-tokens.md
      - guides/write-a-split-pattern.md
      - guides/evaluate-a-tokenizer.md
      - guides/compare-configurations.md
      - guides/tokenize-mazes.md
  - Change a model's vocabulary:
      - guides/extend-or-prune-a-vocabulary.md
      - guides/adapt-a-model.md
  - Prepare training data:
      - guides/prepare-token-shards.md
      - guides/prepare-chats.md
  - Save and convert:
      - guides/save-and-publish.md
      - guides/import-and-export.md
      - guides/convert-to-gguf.md
  - Reference:
      - reference/commands.md
      - reference/api.md
      - reference/recipe.md
      - reference/environment-variables.md
      - reference/pattern-syntax.md
      - reference/corpus-files.md
      - reference/tokenizer-files.md
      - reference/token-shards.md
      - reference/differences-from-transformers.md
      - reference/limits.md
      - reference/benchmark.md
      - reference/private-names.md
