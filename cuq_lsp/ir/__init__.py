"""Reads unoptimised LLVM IR, in which rustc has already chosen every callee, destructor and layout."""
