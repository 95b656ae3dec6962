name: r175
source: {kind: webhook}
goal: do it
agent: {max_tokens: 3}
