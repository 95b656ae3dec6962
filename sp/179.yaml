name: r179
source: {kind: webhook}
goal: do it
agent: {workspace: .}
