"""Tables from a pre-token to its ids, and the kernels that read them."""
