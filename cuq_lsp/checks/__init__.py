"""One folder for each check. A code's detection, fixes and page lie together; `registry` lists the checks."""
