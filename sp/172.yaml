name: r172
source: {kind: webhook}
goal: do it
agent: {tools: []}
