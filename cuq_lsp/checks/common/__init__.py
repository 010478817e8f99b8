"""What every check uses: the result cache, Coq, the report under construction and its wording."""
