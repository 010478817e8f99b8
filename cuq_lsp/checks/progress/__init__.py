"""The check `progress`: no thread waits for ever."""
