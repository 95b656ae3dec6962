"""One module for each command, which holds its Typer `app`. Only the one that is called is imported."""
