"""Reading and writing of JSON and YAML."""
