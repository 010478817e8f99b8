"""Races that stronger orderings, wider scopes or more fences remove."""
