name: r171
source: {kind: webhook}
goal: do it
agent: {tools: [read_file, bash]}
