"""What the host code of a cuda-oxide crate says about its launches, read from the source alone."""
