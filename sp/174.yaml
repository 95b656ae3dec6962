name: r174
source: {kind: webhook}
goal: do it
agent: {max_turns: 3}
