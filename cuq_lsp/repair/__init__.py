"""What every fix is made with: the cause of a fault, its place in the source, and edits to it."""
