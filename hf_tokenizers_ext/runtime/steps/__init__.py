"""The parts of a pipeline other than its model, and the kernels that run them."""
