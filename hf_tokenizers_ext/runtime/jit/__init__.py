"""What kernels are made with: the compiler's wrappers and cache, structs, and intrinsics."""
