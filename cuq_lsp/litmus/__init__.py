"""Litmus tests in Dartagnan's PTX format: Python lists candidate executions and Coq's model judges them."""
