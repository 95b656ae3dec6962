name: r159
source: {kind: webhook}
actions: [{kind: prompt, prompt: x}]
