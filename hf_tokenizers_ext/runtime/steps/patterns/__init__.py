"""Split patterns, from a regular expression to the kernels that run it.

parser.py reads any dialect into a tree, and printer.py writes the tree in any other. graph.py and
automaton.py compile the tree into tables, which the kernels in scanners.py read, so no machine code is made
for a pattern. Where mask_choice.py proves that a pattern splits ASCII as gpt2, cl100k or o200k does,
bit_masks.py splits some 60 bytes at once. backtracking.py runs the patterns that have no automaton.
"""
