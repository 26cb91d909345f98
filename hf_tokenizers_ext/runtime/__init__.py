"""What travels with a saved tokenizer: classes, tables and kernels, in one flat folder."""
