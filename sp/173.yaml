name: r173
source: {kind: webhook}
goal: do it
agent: {read: ~/x}
