"""What `reactor demo` works on: a small project with its rule, and a scripted model that repairs it."""
