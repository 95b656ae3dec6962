name: r178
source: {kind: webhook}
goal: do it
agent: {instructions: x}
