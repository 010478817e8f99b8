"""`lockstep-assumption`: lanes of a warp that exchange data through volatile accesses."""
