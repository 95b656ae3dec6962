name: r176
source: {kind: webhook}
goal: do it
agent: {approve: true}
