"""The clients of the services that the `chat` setting can name. They know nothing of runs."""
