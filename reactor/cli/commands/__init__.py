"""One module for each command, which holds its Typer `app`.

Help and completion import them all, so each imports anything heavy inside its function.
"""
