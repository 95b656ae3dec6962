# A webhook at /hooks/hello. Try it, then look at `reactor history hello`:
#   curl -H "Authorization: Bearer $(reactor token --webhook)" --json '{"name": "Ada"}' ADDRESS/hooks/hello
# ADDRESS is the one that `reactor serve` prints.
name: hello
source: {kind: webhook}
actions:
  - {kind: log, text: "Hello! The event said: {{ payload }}"}
