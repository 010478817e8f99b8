"""The check `init`: no value that nobody supplied reaches a global store, an address or a branch."""
