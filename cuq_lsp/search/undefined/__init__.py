"""Follows values that nobody supplied through an execution, to where one is used."""
